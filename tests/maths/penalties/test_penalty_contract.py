"""Every kind of penalty, against its definition as the conic solver and finite differences see it."""

import cvxpy as cp
import numpy as np
import pytest

from talweg.maths.penalties.base import Penalty
from talweg.maths.penalties.options import make_penalty

COLUMNS, ALPHA, INF = 7, 0.7, np.inf
ENDS = np.array([(-INF, INF), (0, INF), (-INF, 0), (-0.3, 0.6), (0.2, INF), (-2, -0.1), (0.4, 0.4)])
TIGHT = {"solver": "CLARABEL", "tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10}


class Drawn:
    """A penalty, a point within its bounds that has some zeros, and the penalty's two terms for the conic solver."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        groups = np.array([0, 1, 0, 2, 1, 1, 3]) if seed % 2 else np.arange(COLUMNS)
        self.low, self.high = ENDS[rng.integers(len(ENDS), size=COLUMNS) * (seed % 3 > 0)].T
        ratio, scale = (1.0, 0.4)[seed // 2 % 2], 10 ** rng.uniform(-1, 1, COLUMNS)
        factors = rng.choice([0.5, 2.0], groups.max() + 1)
        self.penalty = make_penalty(ALPHA, ratio, scale, factors, (self.low, self.high), groups)
        self.x = cp.Variable(COLUMNS)
        parts = [(ALPHA * f, cp.multiply(scale, self.x)[np.flatnonzero(groups == g)]) for g, f in enumerate(factors)]
        self.norm = sum(f * ratio * np.sqrt(u.size) * cp.norm(u) for f, u in parts)
        self.quadratic = sum(f * (1 - ratio) / 2 * cp.sum_squares(u) for f, u in parts)
        self.W = self.penalty.project(self.vector() * np.append(groups != 1, 0))

    def vector(self):
        return np.append(self.rng.standard_normal(COLUMNS), 0.0)[None]

    def at(self, expression, W):
        self.x.value = W[0, :-1]
        return expression.value

    def minimum(self, expression):
        low, high = np.flatnonzero(self.low > -INF), np.flatnonzero(self.high < INF)
        limits = [self.x[j] >= self.low[j] for j in low] + [self.x[j] <= self.high[j] for j in high]
        return cp.Problem(cp.Minimize(expression), limits).solve(**TIGHT)


@pytest.fixture(params=range(12))
def drawn(request):
    return Drawn(request.param)


def test_every_kind_is_drawn():
    ours = {kind for kind in Penalty.__subclasses__() if kind.__module__.startswith("talweg.")}
    assert {type(Drawn(seed).penalty) for seed in range(2)} == ours


def test_values(drawn):
    W, V, penalty = drawn.W, drawn.vector(), drawn.penalty
    assert penalty.value(W) == pytest.approx(drawn.at(drawn.norm + drawn.quadratic, W), rel=1e-13)
    assert penalty.norm_increase(W, V) == pytest.approx(drawn.at(drawn.norm, V) - drawn.at(drawn.norm, W), abs=1e-12)
    assert penalty.value(np.vstack([W, V])) == pytest.approx(penalty.value(W) + penalty.value(V), rel=1e-13)


def test_the_proximal_point_is_the_minimum(drawn):
    W, step = 3 * drawn.vector(), 10 ** drawn.rng.uniform(-1.5, 0.5, COLUMNS + 1)
    objective = drawn.norm + cp.sum(cp.square(drawn.x - W[0, :-1]) / (2 * step[:-1]))
    found = drawn.penalty.prox(W, step)
    np.testing.assert_array_equal(drawn.penalty.project(found), found)
    assert drawn.at(objective, found) == pytest.approx(drawn.minimum(objective), abs=1e-7)


def test_the_gap_is_that_of_the_conjugate(drawn):
    W, v, penalty = drawn.W, 2 * drawn.vector(), drawn.penalty
    v = v * penalty.dual_scale(W, v) * (1 - 1e-4)  # the conic solver cannot settle on the very edge
    conjugate = -drawn.minimum(drawn.norm + drawn.quadratic + v[0, :-1] @ drawn.x)
    assert penalty.fenchel_young_gap(W, v) == pytest.approx(penalty.value(W) + conjugate + np.vdot(W, v), abs=1e-6)


def test_the_gap_is_zero_at_a_subgradient(drawn):
    penalty, target = drawn.penalty, 3 * drawn.vector()
    W = penalty.prox(target, 1.0)
    v = -(target - W + penalty.l2 * W)
    assert penalty.fenchel_young_gap(W, v * penalty.dual_scale(W, v)) < 1e-9


def test_the_gap_covers_an_error_in_v(drawn):
    W, v, penalty, error = drawn.W, drawn.vector(), drawn.penalty, 1e-2 * np.abs(drawn.vector())
    factor = penalty.dual_scale(W, v, error)
    worst = penalty.fenchel_young_gap(W, factor * v, factor * error)
    others = [penalty.fenchel_young_gap(W, factor * (v + error * np.sign(drawn.vector()))) for _ in range(30)]
    assert max(others) - 1e-12 <= worst < np.inf


def test_a_dual_point_outside_the_ball_proves_nothing():
    W, v = np.zeros((1, 3)), np.array([[0.8, 1.2, 0.0]])
    for groups, inside in (None, 1 / 1.2), ([0, 0], np.sqrt(2) / np.hypot(0.8, 1.2)):
        penalty = make_penalty(1.0, 1.0, np.ones(2), groups=groups)
        assert penalty.fenchel_young_gap(W, v) == np.inf
        assert penalty.dual_scale(W, v) == pytest.approx(inside)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("free", [0, 1])
def test_an_unpenalised_column_needs_a_sum_of_exactly_zero(l1_ratio, free):
    penalty, W = make_penalty(1.0, l1_ratio, np.ones(2), np.arange(2) != free), np.zeros((1, 3))
    assert penalty.fenchel_young_gap(W, 1e-30 * np.eye(1, 3, free)) == np.inf
    assert penalty.fenchel_young_gap(W, 1e-30 * np.eye(1, 3, 1 - free)) < 1e-50


def test_a_face_has_the_derivatives_of_the_norm(drawn):
    penalty, W = drawn.penalty, drawn.W
    face = penalty.face(W, drawn.vector(), release=False)
    V, h = drawn.vector() * face.free, 1e-6
    slope = penalty.norm_increase(W - h * V, W + h * V) / (2 * h)
    assert np.vdot(face.gradient, V) == pytest.approx(slope, abs=1e-7)
    bending = (penalty.norm_gradient(W + h * V) - penalty.norm_gradient(W - h * V)) / (2 * h)
    np.testing.assert_allclose(face.hessian_times(V) * face.free, bending * face.free, atol=1e-6)
    matrix = face.hessian(np.arange(W.size)) + np.zeros((W.size, W.size))
    np.testing.assert_allclose(matrix @ V[0], (face.hessian_times(V) + 0 * V)[0], atol=1e-12)
