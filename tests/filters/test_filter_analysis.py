import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from talweg import InputError, schedules
from talweg.filters import LMS, NLMS, RLS, analyze


def gaussian(random, shape, kind=float):
    x = random.normal(size=shape)
    return x if kind is float else (x + 1j * random.normal(size=shape)) / np.sqrt(2)


def problem(count, taps, kind=float, seed=0, spread=1):
    random = np.random.default_rng(seed)
    X = gaussian(random, (count, taps), kind) * np.geomspace(1, spread, taps)
    return X, X @ np.cos(np.arange(taps)) + 0.5 * gaussian(random, count, kind)


@pytest.mark.parametrize("kind", [float, complex])
def test_the_wiener_filter_of_a_delay_line_is_the_least_squares_fit_to_its_rows(kind):
    x, d = lfilter([1], [1, -0.8], gaussian(np.random.default_rng(0), (2, 50), kind))
    X, wiener = toeplitz(x, np.zeros(5)), analyze(NLMS(5), x, d).wiener
    assert_allclose(wiener.weights, np.linalg.lstsq(X, d)[0])
    assert_allclose(wiener.eigenvalues, np.linalg.eigvalsh(X.conj().T @ X / 50))
    assert wiener.error(x[:5]) == pytest.approx(np.mean(abs(d - X @ x[:5]) ** 2))


@pytest.mark.parametrize(("kind", "limit"), [(float, 2 / 34), (complex, 2 / 33)])
def test_the_stable_range_of_lms_is_set_by_the_trace_not_the_top_eigenvalue(kind, limit):
    found = analyze(LMS(32, 0.08), *problem(20_000, 32, kind))
    assert found.wiener.stable_rate > 1.8
    assert found.predicted_stable_rate == pytest.approx(limit, rel=0.01)
    assert found.measured_stable_rate == pytest.approx(limit, rel=0.05)
    assert found.predicted_excess == found.measured_excess == np.inf
    assert np.isfinite(found.measured_curve[:100]).all()


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_nlms_is_stable_up_to_two_at_any_scale(scale):
    X, d = problem(10_000, 16)
    found = analyze(NLMS(16, epsilon=0), scale * X, d)
    assert found.predicted_stable_rate == 2
    assert 1.97 < found.measured_stable_rate < 2.02


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize(
    "f",
    [LMS(24), LMS(24, 0.008), LMS(24, 0.002, leakage=5e-4), NLMS(24, 0.5), NLMS(24, 1.5), RLS(24, 0.995)],
    ids=repr,
)
def test_the_predicted_excess_error_is_the_measured_one(f, kind):
    found = analyze(f, *problem(30_000, 24, kind, spread=3))
    assert found.measured_excess == pytest.approx(found.predicted_excess, rel=0.15)
    assert found.measured_curve[15_000:].mean() == pytest.approx(0.25 + found.predicted_excess, rel=0.15)
    assert not f.samples


def test_the_excess_error_at_a_small_rate_is_half_the_rate_times_the_trace():
    found = analyze(LMS(16, 0.003), *problem(100_000, 16))
    assert found.measured_excess == pytest.approx(0.25 * 0.003 * 16 / 2, rel=0.1)
    assert found.predicted_excess == pytest.approx(found.wiener.excess_error(0.003), rel=0.04)


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("settings", [(0.03, 0), (0.02, 0.02), (schedules.Inverse(0.5, 15), 0)])
def test_the_predicted_curve_is_the_mean_of_many_runs(kind, settings):
    X, d = problem(60 * 1000, 4, kind, spread=2)
    runs = [LMS(4, *settings).run(*each)[1] for each in zip(np.split(X, 1000), np.split(d, 1000), strict=True)]
    predicted = analyze(LMS(4, *settings), X, d).predicted_curve[:60]
    measured = np.mean(np.abs(runs) ** 2, axis=0)
    assert_allclose(measured.reshape(6, 10).mean(axis=1), predicted.reshape(6, 10).mean(axis=1), rtol=0.06)


def test_a_pure_tone_and_a_silent_target():
    tone = np.sin(0.3 * np.arange(2000))
    assert analyze(LMS(8), tone, np.roll(tone, 1)).measured_excess < 1e-3
    assert analyze(LMS(1), tone, 0 * tone).measured_stable_rate == np.inf


def test_it_prints_theory_beside_measurement():
    found = analyze(LMS(4, 0.01), *problem(1000, 4))
    assert str(found).splitlines()[-1].split()[2:] == [f"{found.predicted_excess:.3g}", f"{found.measured_excess:.3g}"]
    assert "stable below" in str(found)
    assert "stable below" not in str(analyze(RLS(4), *problem(1000, 4)))


@pytest.mark.parametrize(
    ("f", "x", "says"),
    [
        (LMS, np.ones(99), "needs an LMS"),
        (LMS(5000), np.ones(99), "4,096"),
        (LMS(30), np.ones(99), "120 samples"),
        (LMS(3), np.zeros(99), "silent"),
    ],
)
def test_bad_input_is_refused(f, x, says):
    with pytest.raises(InputError, match=says):
        analyze(f, x, np.ones(99))
