import copy
import pickle

import numpy as np
import padasip
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from talweg import InputError, schedules
from talweg.filters import LMS, NLMS, RLS

TAPS = 8
PATH = np.array([0.9, -0.5, 0.3, 0.0, 0.2, -0.1, 0.05, 0.02])
EVERY = [
    LMS(TAPS),
    LMS(TAPS, 0.02, leakage=1e-3),
    LMS(TAPS, schedules.Power(0.05, 0.3)),
    NLMS(TAPS),
    NLMS(TAPS, 1.0, epsilon=0),
    RLS(TAPS),
    RLS(TAPS, 0.99),
    RLS(TAPS, 0.99, ridge=0.1),
]


@pytest.fixture(params=EVERY, ids=repr)
def each(request):
    return copy.deepcopy(request.param)


def signals(count, kind=float, noise=0.01, seed=0, path=PATH):
    random = np.random.default_rng(seed)
    x, v = random.normal(size=(2, count))
    if kind is complex:
        x, path = (x + 1j * random.normal(size=count)) / np.sqrt(2), path * np.exp(1j * np.arange(len(path)))
    return x, lfilter(path, 1, x) + noise * v, path


def rows(x, taps=TAPS):
    return toeplitz(x, np.zeros(taps))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (LMS(64, 0.005), padasip.filters.FilterLMS(64, mu=0.005, w="zeros")),
        (NLMS(64, 0.7, epsilon=0.001), padasip.filters.FilterNLMS(64, mu=0.7, eps=0.001, w="zeros")),
        (RLS(9, 0.99, ridge=0.1), padasip.filters.FilterRLS(9, mu=0.99, eps=0.1, w="zeros")),
    ],
)
def test_equals_padasip(ours, theirs):
    x, d, _ = signals(600)
    assert_allclose(ours.run(x, d), theirs.run(d, rows(x, ours.taps))[:2], rtol=0, atol=1e-10)
    assert_allclose(ours.weights, np.ravel(theirs.w), rtol=0, atol=1e-10)


@pytest.mark.parametrize("kind", [float, complex])
def test_leaky_lms_on_a_schedule_equals_a_plain_loop(kind):
    x, d, _ = signals(300, kind)
    w, errors = np.ones(TAPS, kind), []
    for k, (row, target) in enumerate(zip(rows(x), d, strict=True), 1):
        errors.append(target - row @ w)
        w = 0.99 * w + 1 / (k + 20) * errors[-1] * row.conj()
    f = LMS(TAPS, schedules.Inverse(1.0, offset=20), leakage=0.01, start=np.ones(TAPS))
    assert_allclose(f.run(x, d)[1], errors, atol=1e-12)
    assert_allclose(f.weights, w, atol=1e-12)


@pytest.mark.parametrize("kind", [float, complex])
def test_the_weights_become_the_impulse_response(each, kind):
    x, d, path = signals(5000, kind)
    output, error = each.run(x, d)
    assert_allclose(each.weights, path, atol=0.07 if getattr(each, "leakage", 0) else 0.03)
    assert_array_equal(error, d - output)


@pytest.mark.parametrize("kind", [float, complex])
def test_any_chunking_and_pickling_give_the_same_bits(each, kind):
    x, d, _ = signals(1200, kind)
    x[300:340] = 0
    output, weights = each.run(x, d)[0], each.weights
    for signal, size in ((x, 1), (x, 7), (x, 1000), (rows(x), 7)):
        each.reset()
        parts = []
        for at in range(0, 1200, size):
            each = pickle.loads(pickle.dumps(each)) if at % 100 == 0 else each
            parts += [each.run(signal[at : at + size], d[at : at + size])[0], each.run([], [])[0]]
        assert_array_equal(np.concatenate(parts), output)
        assert_array_equal(each.weights, weights)
        assert each.samples == 1200


def test_a_long_block_equals_short_ones():
    x, d, _ = signals(140_000)
    whole, cut = (LMS(TAPS, schedules.Power(0.05)) for _ in range(2))
    parts = [cut.run(x[at : at + 999], d[at : at + 999])[0] for at in range(0, len(x), 999)]
    assert_array_equal(whole.run(x, d)[0], np.concatenate(parts))


def test_single_samples_integers_and_a_turn_to_complex():
    f = LMS(2, 0.5)
    assert f.run(1, 2) == (0, 2)
    assert f.run([1, 1], 2) == (1, 1)
    assert f.run([1j], [0])[0] == 0.5 + 1.5j
    assert f.run([0], [0])[0].dtype == complex
    loud = np.full(4, 30_000, np.int16)
    assert NLMS(1, 1, epsilon=0).run(loud, loud)[1].tolist() == pytest.approx([30_000, 0, 0, 0], abs=1e-9)


def test_a_constant_step_tracks_a_change_that_a_decaying_one_misses():
    x, before, _ = signals(21_000)
    d = np.where(np.arange(len(x)) < 20_000, before, -before)
    constant, decaying = (f.run(x, d)[1] ** 2 for f in (LMS(TAPS, 0.02), LMS(TAPS, schedules.Inverse(1.5, 30))))
    assert decaying[15_000:20_000].mean() < constant[15_000:20_000].mean() < 1.2e-4
    assert constant[-200:].mean() < 1.5e-4 < 1 < decaying[-200:].mean()


def test_leakage_settles_at_the_ridge_solution():
    x, d, _ = signals(60_000)
    f = LMS(TAPS, 2e-4, leakage=2e-4)
    f.run(x, d)
    assert_allclose(f.weights, PATH / 2, atol=0.02)


def test_a_rate_below_two_over_the_top_eigenvalue_can_diverge_and_loses_nothing():
    x, d, _ = signals(5000)
    f = LMS(32, 0.01)
    f.run(x[:100], d[:100])
    before, f.rate = copy.deepcopy(f), 0.08
    with pytest.raises(InputError, match=r"diverged at sample \d+ .* rate was 0.08: .* below about 0.02"):
        f.run(x[100:], d[100:])
    f.rate = before.rate = 0.02
    assert_array_equal(f.run(x[100:], d[100:]), before.run(x[100:], d[100:]))


def test_a_step_that_overshoots_now_and_then_is_no_divergence():
    x = signals(3000)[0]
    f = LMS(2, 0.3, start=[1e9, 1e9])
    f.run(x, 0 * x)
    assert (0.3 * (rows(x, 2) ** 2).sum(axis=1) > 2).any()
    assert abs(f.weights).max() < 1e-9


@pytest.mark.parametrize("f", [LMS(TAPS), NLMS(TAPS, 0.05), NLMS(TAPS, 1.9), RLS(TAPS, 0.99)], ids=repr)
@pytest.mark.parametrize("scale", [1e-60, 1e-6, 1e6, 1e60])
def test_units_do_not_matter(f, scale):
    x, d, _ = signals(3000)
    plain, scaled = copy.deepcopy(f), copy.deepcopy(f)
    assert_allclose(scaled.run(scale * x, d)[0], plain.run(x, d)[0], atol=1e-9)
    assert_allclose(scaled.weights * scale, PATH, atol=0.06)


@pytest.mark.parametrize("f", [LMS(TAPS), NLMS(TAPS, 1.99, epsilon=0)], ids=repr)
def test_no_burst_of_input_can_move_the_weights_away_from_the_truth(f):
    random = np.random.default_rng(0)
    x, distances = random.normal(size=400) * 10.0 ** random.integers(-6, 6, 400), []
    for row in rows(x):
        f.run(row, row @ PATH)
        distances.append(np.linalg.norm(f.weights - PATH))
    assert np.diff(distances).max() < 1e-12
    assert distances[-1] < distances[0]


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("forgetting", [1, 0.95])
def test_rls_is_ridge_regression(kind, forgetting):
    x, d, _ = signals(60, kind, noise=1)
    f, X, fade = RLS(TAPS, forgetting, ridge=3, start=PATH[::-1]), rows(x), forgetting ** np.arange(59, -1, -1)
    f.run(x, d)
    ridge = 3 * forgetting**60
    gram, cross = (X.conj().T * fade) @ X + ridge * np.eye(TAPS), (X.conj().T * fade) @ d + ridge * PATH[::-1]
    assert_allclose(f.weights, np.linalg.solve(gram, cross), atol=1e-12)


@pytest.mark.parametrize("ridge", [None, 1e-20])
def test_rls_solves_columns_of_very_different_sizes(ridge):
    x, d, _ = signals(2000, noise=1)
    units = 10.0 ** np.linspace(-6, 15, TAPS)
    f = RLS(TAPS, ridge=ridge)
    f.run(rows(x) * units, d)
    # The automatic ridge is worth a fraction of a sample here, against a standard error of 0.02.
    assert_allclose(f.weights * units, np.linalg.lstsq(rows(x), d)[0], atol=1e-8 if ridge else 1e-4)


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize(("taps", "noise"), [(8, 0), (8, 10), (64, 1), (64, 10)])
def test_rls_starts_without_a_shriek_and_still_finds_the_least_squares(kind, taps, noise):
    for seed in range(30):
        path = np.random.default_rng([seed, 1]).normal(size=taps) / np.sqrt(taps)
        x, d, _ = signals(12 * taps, kind, noise, seed, path)
        f = RLS(taps)
        loudest = np.maximum.accumulate(abs(d))
        assert (abs(f.run(x, d)[0])[taps // 2 :] < 4 * loudest[taps // 2 :]).all()
        best = np.linalg.lstsq(rows(x, taps), d)[0]
        assert np.linalg.norm(f.weights - best) < 0.1 * np.linalg.norm(best)


@pytest.mark.parametrize(
    "pause",
    [np.zeros, np.ones, lambda n: np.sin(0.3 * np.arange(n)), lambda n: np.exp(-np.arange(n) / 100)],
    ids=["silence", "constant", "tone", "fade"],
)
@pytest.mark.parametrize("f", [LMS(TAPS), NLMS(TAPS), NLMS(TAPS, epsilon=0), RLS(TAPS, 0.99), RLS(TAPS, 0.99, 1)])
def test_learning_resumes_after_a_long_pause(f, pause):
    x = np.concatenate([signals(1000)[0], pause(100_000), signals(2000, seed=1)[0]])
    d = lfilter(PATH, 1, x) * np.where(np.arange(len(x)) < 101_000, 1, -1)
    f.reset()
    error = f.run(x, d)[1]
    assert abs(error[1000:101_000]).max() < 0.01
    assert_allclose(f.weights, -PATH, atol=1e-4)


@pytest.mark.parametrize("depth", [5, 14, 20, 100, 300])
@pytest.mark.parametrize("f", [LMS(TAPS), NLMS(TAPS), RLS(TAPS, 0.99), RLS(TAPS, 0.99, 1)], ids=repr)
def test_learning_resumes_after_the_signal_fades_far_below_the_noise(f, depth):
    level = np.exp(-np.concatenate([np.zeros(1000), np.linspace(0, depth, 30_000), np.zeros(500)]))
    x = signals(len(level))[0] * level
    f.reset()
    f.run(x, lfilter(PATH, 1, x) + 0.01 * signals(len(x), seed=1)[0])
    assert_allclose(f.weights, PATH, atol=0.02)


@pytest.mark.parametrize("opening", [1, 3000])
@pytest.mark.parametrize("f", [LMS(TAPS), NLMS(TAPS), RLS(TAPS), RLS(TAPS, 0.99)], ids=repr)
def test_a_faint_opening_under_noise_causes_no_shriek(f, opening):
    x = signals(5000)[0] * np.where(np.arange(5000) < opening, 1e-6, 1)
    d = lfilter(PATH, 1, x) + 0.01 * signals(5000, seed=1)[0]
    f.reset()
    assert abs(f.run(x, d)[0]).max() < 2 * abs(d).max()
    assert_allclose(f.weights, PATH, atol=0.02)


@pytest.mark.parametrize("f", [LMS(TAPS), NLMS(TAPS), RLS(TAPS, 0.95)], ids=repr)
def test_a_spike_neither_upsets_nor_stalls_the_filter(f):
    x = signals(6000)[0]
    x[4000] = 1e6
    error = f.run(x, lfilter(PATH, 1, x) * np.where(np.arange(6000) < 5000, 1, -1))[1]
    assert abs(error[4000:5000]).max() < 1e-6
    assert_allclose(f.weights, -PATH, atol=1e-6)


def test_noise_during_silence_changes_nothing(each):
    x, d, _ = signals(2000)
    each.run(np.zeros(100_000), signals(100_000)[0])
    assert not each.weights.any()
    if not callable(getattr(each, "rate", None)):
        fresh = copy.deepcopy(each)
        fresh.reset()
        assert_array_equal(each.run(x, d), fresh.run(x, d))


def test_rls_stays_accurate_on_a_noisy_tone_and_with_a_dead_input():
    tone, noise = np.sin(0.3 * np.arange(100_000)), 0.01 * signals(100_000)[0]
    for x, f in ((tone, RLS(TAPS, 0.99)), (rows(tone) * (np.arange(TAPS) > 0), RLS(TAPS, 0.99, ridge=1))):
        error = f.run(x, tone + noise)[1]
        assert np.mean(error[1000:] ** 2) < 1.05e-4
        assert abs(f.weights).max() < 10


@pytest.mark.parametrize(
    ("signal", "desired", "says"),
    [
        ([1, np.nan], [1, 1], r"signal holds NaN in row 1"),
        ([1, 1], [1, complex(0, np.inf)], r"desired holds 0\+infinityj in row 1"),
        ([[0] * 7 + [1e200]], [1], r"signal holds 1e\+200.* in row 0, column 7"),
        ([1, None], [1, 1], r"signal holds NaN in row 1"),
        (["1", "2"], [1, 1], "numbers"),
        ([[1, 2], [3]], [1, 1], "dense array"),
        (np.ma.masked_equal([1, 2], 2), [1, 1], "masked"),
        ([1, 2, 3], [1, 1], r"shape \(3,\) and desired \(2,\)"),
        (np.ones((5, 2)), np.ones((5, 2)), "one channel"),
        (np.ones((5, 2)), np.ones(5), "row of 8"),
    ],
)
def test_bad_signals_are_refused_and_change_nothing(signal, desired, says):
    f = NLMS(TAPS)
    f.run(*signals(50)[:2])
    before = pickle.dumps(f)
    with pytest.raises(InputError, match=says):
        f.run(signal, desired)
    assert pickle.dumps(f) == before


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: LMS(0), "taps"),
        (lambda: LMS(2.5), "taps"),
        (lambda: RLS(100_000), "4,096"),
        (lambda: LMS(2, -1), "rate"),
        (lambda: LMS(2, "auto"), "rate"),
        (lambda: LMS(2, schedules.Plateau(0.1)), "Plateau"),
        (lambda: LMS(2, lambda k: 2 - k).run([1] * 3, [1] * 3), "step 3"),
        (lambda: LMS(2, leakage=1), "leakage"),
        (lambda: LMS(2, start=[1]), "start"),
        (lambda: NLMS(2, 2), r"\[0, 2\)"),
        (lambda: NLMS(2, schedules.Inverse(3)).run(1, 1), "below 2"),
        (lambda: NLMS(2, epsilon=-1), "epsilon"),
        (lambda: RLS(2, 1.01), "forgetting"),
        (lambda: RLS(2, ridge=0), "ridge"),
    ],
)
def test_bad_settings_are_refused(make, says):
    with pytest.raises(InputError, match=says):
        make()
