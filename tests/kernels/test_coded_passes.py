"""Every pass over coded rows, against NumPy on the array that they stand for, and whole fits against sparse rows."""

import numpy as np
import pytest

from talweg.blocks import memory
from talweg.blocks.coded import basis_of, coded_matrix, coding_of
from talweg.blocks.disk import DiskRows
from talweg.blocks.matrix import row_range
from talweg.blocks.memory import rows_of
from talweg.blocks.pieces import RowChunk
from talweg.glm.column_stats import column_stats
from talweg.glm.diagnostics.inference import infer
from talweg.glm.fit import fit_linear, fit_rows
from talweg.glm.oracle import Oracle
from talweg.glm.predict import linear_scores
from talweg.glm.problem import problem_of
from talweg.glm.quadratic import cost_model
from talweg.glm.settings import Settings
from talweg.kernels import compensated, passes
from talweg.kernels.gram import GramRequest, gram
from talweg.kernels.moments import row_squares
from talweg.maths.losses.registry import make_loss
from tests.coded_tables import coded_table

with_and_without_text = pytest.mark.parametrize("rest", [False, True])


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-11 * np.abs(theirs).max(initial=0))


def with_ones(dense):
    return np.column_stack([dense, np.ones(len(dense))])


@with_and_without_text
@pytest.mark.parametrize("scores", [1, 3])
def test_products(rest, scores):
    X, dense = coded_table(700, rest=rest)
    random = np.random.default_rng(1)
    W = random.normal(size=(scores, X.shape[1] + 1))
    swapped = np.r_[0, 2, 1, 3:256]  # it starts and ends like a run of consecutive rows
    for index in (np.arange(700), np.arange(5, 300), random.integers(0, 700, 333), swapped, np.arange(0)):
        A, theta = with_ones(dense)[index], random.normal(size=(len(index), scores))
        close(passes.scores(X, index, W), A @ W.T)
        close(compensated.scores(X, index, W, theta), A @ W.T + theta)
        close(passes.weighted_sum(X, index, theta), theta.T @ A)
        close(compensated.weighted_sum(X, index, theta).rounded(), theta.T @ A)
        close(passes.curvature_product(X, index, theta**2, W), passes.slope_change(theta**2, A @ W.T).T @ A)
    close(linear_scores(X, W[:, :-1], W[:, -1]), with_ones(dense) @ W.T)


@with_and_without_text
@pytest.mark.parametrize("rows", [40, 9000])
@pytest.mark.parametrize("wide", [False, True])
def test_gram(rest, rows, wide):
    X, dense = coded_table(rows, rest=rest)
    random, p = np.random.default_rng(2), X.shape[1] + 1
    index = np.flatnonzero(random.random(rows) < 0.8)
    omega = random.random(len(index))
    for share, centred in ((0.0, 1.0), (0.3, 0.5), (1.0, 0.0), (1.0, 1.0)):
        pivots = np.append(np.flatnonzero(random.random(p - 1) < share), p - 1)
        centre = np.append((dense.mean(axis=0) + random.random(p - 1) ** 9) * (random.random(p - 1) < centred), 0.0)
        A = with_ones(dense)[index] - centre
        whole, covered = A.T @ (omega[:, None] * A), np.arange(p) if wide else pivots
        cross, diagonal = gram(X, index, omega, GramRequest(pivots, centre, wide, pairwise=share < 1))
        close(cross, whole[np.ix_(covered, pivots)])
        close(diagonal, whole.diagonal()[covered])


def test_a_coded_number_far_from_zero_keeps_its_digits():
    values, codes = 1e9 + np.arange(3.0), np.arange(300) % 3
    coding = coding_of(2, [], [basis_of(3, np.arange(3), 0, values), basis_of(3, 1, 1)])
    X = coded_matrix(coding, 300, [], [codes, np.ones(300, np.uint8)])
    stats = column_stats(rows_of(X, np.zeros(300), None, None, 1))
    assert stats.variance == pytest.approx([2 / 3, 0], abs=1e-14) and stats.constant.tolist() == [False, True]
    request = GramRequest(np.arange(3), np.array([1e9 + 1, 1.0, 0.0]), wide=False, pairwise=True)
    assert gram(X, np.arange(300), np.ones(300), request)[1].tolist() == [200, 0, 300]


@with_and_without_text
def test_moments_and_extent(rest):
    X, dense = coded_table(3000, rest=rest)
    random = np.random.default_rng(3)
    weight, y = random.random(3000) * (random.random(3000) < 0.9), random.normal(size=3000)
    rows = rows_of(X, y, weight, None, 1)
    stats, mean = column_stats(rows), np.average(dense, axis=0, weights=weight)
    close(stats.mean, mean)
    close(stats.variance, np.average((dense - mean) ** 2, axis=0, weights=weight))
    close(stats.density, (dense[weight > 0] != 0).mean(axis=0))
    scale = random.random(len(mean))
    close(row_squares(X, mean, scale), (dense - mean) ** 2 @ scale)

    oracle = Oracle(problem_of(rows, make_loss("squared"), Settings(alpha=0.0)))
    point = oracle.evaluate(random.normal(size=(1, len(mean) + 1)))
    assert (oracle.extent.largest >= abs(with_ones(dense)).max(axis=0)).all()
    assert oracle.extent.row_length >= np.count_nonzero(dense, axis=1).max()
    A, s = with_ones(dense).astype(np.longdouble), weight / weight.sum()
    residual = A @ point.W[0] - y
    assert abs(point.objective - s @ residual**2 / 2) <= point.rounding.objective
    close(point.gradient[0], ((s * residual) @ A).astype(float))


@with_and_without_text
@pytest.mark.parametrize(
    ("name", "classes", "options"),
    [
        ("logistic", 2, {}),
        ("logistic", 3, {"standardize": True, "alpha": 1e-2}),
        ("logistic", 2, {"alpha": "auto"}),
        ("logistic", 2, {"optimizer": "saga", "alpha": 30.0, "fit_intercept": False}),
        ("hinge", 2, {"alpha": 1e-2}),
        ("squared", 0, {"alpha": 0.0}),
        ("poisson", 0, {"alpha": 1e-3, "l1_ratio": 1.0}),
    ],
)
def test_a_fit_is_that_of_the_sparse_rows(rest, name, classes, options):
    X, dense = coded_table(1500, rest=rest, levels=30)
    random = np.random.default_rng(4)
    signal = (dense - dense.mean(axis=0)) @ random.normal(size=X.shape[1]) / 3 + random.normal(size=1500)
    y = np.digitize(signal, [0, 1][: classes - 1]) if classes else np.floor(np.exp(signal / 2))
    loss, given = make_loss(name).for_classes(classes), {"labels": range(classes), "weight": random.random(1500)}
    ours, theirs = (fit_linear(each, y, loss, Settings(**options), **given).result for each in (X, X.to_csr()))
    assert ours.converged and abs(ours.objective - theirs.objective) <= ours.gap + theirs.gap


def test_a_fit_on_disk_has_the_same_optimum_and_standard_errors():
    X, dense = coded_table(4000, rest=False, levels=30)
    y = (np.random.default_rng(5).logistic(size=4000) < dense[:, 3]).astype(float)
    pieces = [RowChunk(row_range(X, a, a + 500), y[a : a + 500], np.ones(500), None) for a in range(0, 4000, 500)]
    on_disk, loss, found = DiskRows(pieces, 1, 1e6, True, 2), make_loss("logistic"), []
    assert len(on_disk.blocks) > 1
    for source in (on_disk.begin, lambda _: rows_of(dense, y, None, None, 1)):
        coef, intercept, result = fit_rows(source, loss, Settings())
        assert result.converged
        oracle = Oracle(problem_of(source(None), loss, Settings()))
        found.append(infer(oracle, np.column_stack([coef, intercept]), lambda V: V, True))
    on_disk.close()
    np.testing.assert_allclose(found[0].point.W, found[1].point.W, atol=1e-6)
    np.testing.assert_allclose(found[0].robust, found[1].robust, rtol=1e-5)


def test_the_joined_samples_of_many_blocks_give_the_hessian_of_all_rows(monkeypatch):
    X, dense = coded_table(1500, rest=False, levels=30)
    monkeypatch.setattr(memory, "MAX_CODED_ROWS", 100)
    rows, p = rows_of(X, np.zeros(1500), None, None, 2), X.shape[1] + 1
    omega = np.random.default_rng(0).random((1500, 1)) * (np.arange(1500) % 5 == 0)[:, None]
    for block in rows.blocks:
        block.workspace.sample = (
            block.every[-block.first % 5 :: 5],
            omega[block.first :][: len(block)][-block.first % 5 :: 5],
        )
    calls = []

    def matrix(block, name):
        calls.append(name)
        index, weights = getattr(block.workspace, name)
        return gram(block.X, index, weights[:, 0], GramRequest(np.arange(p), np.zeros(p), False, True))[0]

    close(rows.total_on_sample(matrix, "sample"), (omega * with_ones(dense)).T @ with_ones(dense))
    assert len(calls) < len(rows.blocks)


@pytest.mark.parametrize(("classes", "l1_ratio"), [(2, 0.0), (3, 0.0), (2, 0.5)])
def test_a_block_diagonal_preconditioner_reaches_the_same_optimum(monkeypatch, classes, l1_ratio):
    random, sizes, rows = np.random.default_rng(5), (5, 40, 3000), 20_000
    codes = [(size ** random.random(rows)).astype(int) - 1 for size in sizes]
    starts = np.cumsum([0, *sizes])
    bases = [
        basis_of(size, np.arange(size), start + np.arange(size)) for size, start in zip(sizes, starts[:-1], strict=True)
    ]
    X = coded_matrix(coding_of(starts[-1], [], bases), rows, [], codes)
    y = (codes[0] + codes[2] + (random.random(rows) < 0.2)) % classes
    settings, loss = Settings(alpha=1e-5, l1_ratio=l1_ratio, tol=1e-9), make_loss("logistic").for_classes(classes)
    expected = fit_linear(X.to_csr(), y, loss, settings, labels=range(classes)).result
    plans, plan = [], cost_model.CostModel.plan
    monkeypatch.setattr(cost_model.CostModel, "plan", lambda *given: plans.append(plan(*given)) or plans[-1])
    monkeypatch.setattr(cost_model, "MIN_ENTRIES", 10_000)
    result = fit_linear(X, y, loss, settings, labels=range(classes)).result
    assert any(each.block_diagonal for each in plans)
    assert result.converged and result.objective == pytest.approx(expected.objective, rel=1e-8)
