"""Linear models on tensors, against a conic solver and against the compiled kernels."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from reference import LOSSES, Case, assert_true, draw_case, draw_options, draw_targets
from scipy.special import expit

import talweg
from talweg.blocks.memory import MemoryRows
from talweg.kernels import passes
from talweg.kernels.gram import GramRequest, gram
from talweg.kernels.moments import column_moments, row_squares
from talweg.losses import Loss, exp, log1p
from talweg.maths.losses.registry import classification_loss, regression_loss
from talweg.torch import passes as tensor_passes
from talweg.torch import rows as tensor_rows
from talweg.torch.arrays import DeviceArray


@pytest.fixture
def tensor(device, monkeypatch):
    """Makes tensors that take the way of an accelerator's even on the CPU, in several runs of rows."""
    monkeypatch.setattr(tensor_rows, "COMPILED", ())
    monkeypatch.setattr(tensor_passes, "CPU_RUN", 100_000)
    monkeypatch.setattr(tensor_passes, "DEVICE_RUN", 100_000)
    return lambda values, **options: torch.tensor(values, device=device, **options)


def tall(loss, rows=20_000, columns=12, **options):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns)).cumsum(axis=1)
    y = draw_targets(rng, loss, X)
    X = (X + 5) * np.geomspace(1e-2, 1e4, columns)
    return Case(X.astype(np.float32).astype(float), y, loss, **options)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("seed", range(3))
def test_the_gap_is_true_early_and_at_the_end(tensor, loss, seed):
    case = draw_case(seed, loss)
    optimum = case.optimum()
    for options in ({"max_epochs": 1}, {"max_epochs": 3, "tol": 0}, {}):
        model = case.fit_quietly(tensor, **options)
        reached = case.reached(model)
        assert model.result_.objective == pytest.approx(reached, rel=1e-9)
        assert reached - optimum <= model.result_.gap + 1e-11 * optimum
    assert model.result_.converged


@pytest.mark.parametrize(("seed", "loss"), list(enumerate(LOSSES)))
def test_factors_bounds_and_groups_are_certified(tensor, loss, seed):
    case = draw_options(seed, draw_case(seed, loss))
    assert_true(case, [case.fit(tensor), case.fit_quietly(tensor, max_epochs=1)])


@pytest.mark.parametrize("name", [*LOSSES])
def test_each_pass_equals_its_kernel(tensor, name, monkeypatch):
    monkeypatch.setattr(tensor_passes, "CPU_RUN", 500)
    case = draw_case(1, name, (150, 12))
    rng, K = np.random.default_rng(0), 4 if name == "softmax" else 1
    if name in ("softmax", "logistic", "hinge", "squared_hinge"):
        loss = classification_loss(name.replace("softmax", "logistic"), max(K, 2))
    else:
        loss = regression_loss(name, power=1.3, quantile=0.8, delta=0.7)
    X, loss = case.X / case.X.std(axis=0), loss.smoothed(0.1)
    per_row = case.y, rng.integers(0, 3, 150) * 1.0, rng.standard_normal((150, K))
    W, index, centre = rng.standard_normal((K, 13)) / 50, np.arange(3, 150, 2), np.append(X.mean(axis=0), 0)

    def everything(block):
        found = [*passes.evaluate(block, W, loss, 0.3), block.workspace.slopes, block.workspace.curvature]
        omega = block.workspace.curvature[index]
        found += [*passes.along(block, 0.7, loss), passes.curvature_product(block.X, index, omega, W)]
        found += [passes.scores(block.X, index, W), passes.weighted_sum(block.X, index, omega)]
        for pivots, wide in [(np.arange(13), True), (np.array([2, 5, 12]), True), (np.array([2, 5, 12]), False)]:
            found += gram(block.X, index, omega[:, 0].copy(), GramRequest(pivots, centre, wide, False))
        return (*found, *column_moments(block, 0.5), row_squares(block.X, centre[:-1], np.arange(12.0)))

    answers = []
    for rows in (tensor_rows.TensorRows(tensor(X), *per_row), MemoryRows(X, *per_row, 1)):
        for each in ("scores", "line_start", "slopes", "curvature"):
            rows.allocate(each, K)
        answers.append(rows.total(everything))
    for ours, expected in zip(*answers, strict=True):
        assert_allclose(ours, expected, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize(
    ("loss", "options"),
    [("logistic", {}), ("softmax", {}), ("poisson", {"alpha": 0}), ("hinge", {}), ("squared", {"l1_ratio": 1})],
)
def test_float32_rows_get_a_float64_proof_whatever_pytorch_is_set_to(tensor, device, loss, options, monkeypatch):
    case, copied, to_numpy = tall(loss, **options), [], DeviceArray.__array__
    best = case.fit_quietly(tol=1e-7 if loss == "hinge" else 1e-12)
    monkeypatch.setattr(DeviceArray, "__array__", lambda a, *x, **y: copied.append(len(a)) or to_numpy(a, *x, **y))
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(device, torch.bfloat16):
            model, twin = (case.fit(lambda X: tensor(X, dtype=torch.float32)) for _ in range(2))
    finally:
        torch.set_float32_matmul_precision("highest")
    assert model.result_.converged
    assert model.result_.objective == pytest.approx(case.reached(model), rel=1e-12)
    assert case.reached(model) - case.reached(best) <= model.result_.gap + 1e-13
    assert_array_equal(model.coef_, twin.coef_)
    assert 0 < max(copied) <= 13, "something as long as the rows left the device"


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.int16, torch.bool])
def test_any_type_and_layout_is_read_as_stored(device, dtype):
    case = draw_case(0, "logistic", (150, 12), alpha=1e-2)
    X = torch.tensor(np.round(3 * case.X / case.X.std(axis=0)), device=device).to(dtype).T.contiguous().T[:, ::2]
    case.X, before = X.double().cpu().numpy(), X.clone()
    assert_allclose(case.fit(lambda _: X).coef_, case.fit().coef_, atol=1e-8)
    assert torch.equal(X, before)


def test_wide_rows_many_classes_and_a_chosen_alpha(tensor):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 900)) * rng.lognormal(size=900)
    case = Case(X, draw_targets(rng, "softmax", X), "softmax", alpha=0.1)
    model = case.fit(tensor)
    assert case.reached(model) - case.reached(case.fit(tol=1e-10)) <= model.result_.gap
    X, y = X[:, :5], draw_targets(rng, "softmax", X[:, :5])
    for options in ({"loss": "squared_hinge"}, {"alpha": "auto"}, {"alpha": "1se"}):
        ours, expected = (talweg.LinearClassifier(**options).fit(rows, y) for rows in (tensor(X), X))
        assert ours.alpha_ == expected.alpha_
        assert_allclose(ours.coef_, expected.coef_, atol=1e-7)


def test_nothing_is_proved_where_nothing_can_be(tensor):
    x, u = np.random.default_rng(0).standard_normal((2, 200))
    collinear = Case(np.column_stack([x, x + 1e-8 * u]), u, "squared", alpha=0).fit_quietly(tensor).result_
    assert collinear.gap == np.inf or collinear.objective < 1e-10
    assert Case(x[:, None], x > 0, "logistic", alpha=0).fit_quietly(tensor).result_.status == "separable"
    assert Case(np.column_stack([x, x]), u, "squared", alpha=0).fit(tensor).result_.converged


def test_confident_softmax_rows_keep_their_digits(tensor):
    loss, y, z = classification_loss("logistic", 3), np.array([[0.0], [2.0]]), np.array([[50, 1, 0], [0, 9.0, 60]])
    on_device = DeviceArray(tensor(y)), DeviceArray(tensor(z))
    wrong = np.exp([-49, -51]) + np.exp([-50, -60])
    assert_allclose(np.asarray(loss.value(*on_device))[:, 0], wrong, rtol=1e-13)
    assert_allclose(np.asarray(loss.slope(*on_device))[[0, 1], [0, 2]], -wrong, rtol=1e-13)


def test_a_users_own_loss_and_the_methods_that_take_all_rows(tensor):
    class Softplus(Loss):
        floor = 0.0

        def value(self, y, z):
            return log1p(exp(z)) - y * z

        def slope(self, y, z):
            return expit(z) - y  # PyTorch is not asked for this one

        def curvature(self, y, z):
            return 0.25 + 0 * z

    case = draw_case(0, "logistic", (150, 4), alpha=0.1, l1_ratio=0, weight=None, offset=None, intercept=True)
    case.X, case.standardize = case.X / case.X.std(axis=0), False
    own = talweg.LinearClassifier(Softplus(), alpha=0.1, tol=0, max_epochs=60).fit(tensor(case.X), case.y)
    assert_allclose(own.coef_, case.fit().coef_, atol=1e-6)
    for name in ("nesterov", "newton"):
        options = {"optimizer": name, "tol": 0, "max_epochs": 5}
        assert_allclose(case.fit(tensor, **options).coef_, case.fit(**options).coef_, atol=1e-9)
    with pytest.raises(talweg.InputError, match="one batch after another"):
        case.fit(tensor, optimizer="sgd")


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("loss", ["logistic", "softmax", "poisson"])
def test_tensors_in_and_tensors_out(tensor, device, loss, compiled, monkeypatch):
    monkeypatch.setattr(tensor_rows, "COMPILED", (torch.float64,) * compiled)
    case = draw_case(0, loss, (60, 4), weight=np.arange(1.0, 61))
    offset = np.random.default_rng(0).standard_normal((60, 4) if loss == "softmax" else 60)
    case.offset, X = offset, tensor(case.X, requires_grad=True)
    expected = case.fit()
    model = type(expected)(**expected.get_params()).fit(X, tensor(case.y), tensor(case.weight), tensor(offset))
    assert_allclose(model.coef_, expected.coef_, rtol=1e-6, atol=1e-10)
    for name in ["predict", *["predict_proba", "predict_log_proba", "decision_function"] * (loss != "poisson")]:
        answer = getattr(model, name)(X, offset=tensor(offset))
        assert answer.device.type == device
        assert_allclose(answer.cpu().numpy(), getattr(model, name)(case.X, offset=offset), rtol=1e-10)
    assert model.score(X, tensor(case.y)) == pytest.approx(model.score(case.X, case.y))
    words = np.where(case.y > 0, "yes", "no")
    assert set(talweg.LinearClassifier().fit(X, words).predict(X)) <= {"yes", "no"}


def test_cpu_tensors_share_their_memory_with_the_compiled_kernels():
    X = torch.ones(3, 2, requires_grad=True)
    assert tensor_rows.array_of(X).ctypes.data == X.data_ptr()


def test_bad_tensors_are_refused_by_cause_and_place(tensor):
    X, y = tensor(tall("squared").X), np.arange(20_000) % 2
    model = talweg.LinearClassifier().fit(X, y)
    X[17_001, 3] = torch.nan
    for rows, message in [
        (X, "NaN in row 17001, column 3"),
        (X[:, 0], "rows and columns"),
        (X[:0], "rows and columns"),
        (X.to_sparse(), "dense tensor"),
        (X * 1j, "real numbers"),
    ]:
        with pytest.raises(talweg.InputError, match=message):
            model.predict(rows)
        with pytest.raises(talweg.InputError, match=message):
            talweg.LinearClassifier().fit(rows, y)
    with pytest.raises(ValueError, match="3 features"):
        model.predict(X[:, :3])
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        model.fit(X[:100], y)


def test_arrays_never_load_pytorch():
    code = "import sys, talweg.estimators.tensors as t, talweg.optim; t.as_rows([1]); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_loss_that_assigns_in_place_leaves_the_scores_alone(device):
    class InPlace(Loss):
        def slope(self, y, z):
            before = z
            z -= y
            return z + before

    z = DeviceArray(torch.ones(2, dtype=torch.float64, device=device))
    slope = InPlace().slope(z + 2, z)
    assert (type(slope), slope.tensor.tolist(), z.tensor.tolist()) == (DeviceArray, [-1, -1], [1, 1])


@pytest.mark.parametrize("loss", ["squared", "softmax", "quantile"])
def test_large_means_are_certified_in_compensated_sums(tensor, loss):
    case = draw_case(0, loss, (100, 3), alpha=1e-5, l1_ratio=1.0, intercept=True, standardize=False)
    case.X = np.round(case.X / case.X.std(axis=0) * 1024)
    best = case.optimum()
    case.X = case.X + 2.0**42  # exactly the same problem
    result = case.fit(tensor).result_
    assert best - 1e-7 <= result.objective <= best + result.gap
