import numpy as np
import pytest
from numpy.testing import assert_allclose

import talweg
from talweg.constraints import Box, L1Ball, L2Ball, Simplex

#: Each set with a test of membership, and its point that lies farthest along a direction.
SETS = {
    "box": (Box(-1, 2), lambda x: x.min() >= -1 and x.max() <= 2, lambda d: np.where(d > 0, 2, -1)),
    "l2": (
        L2Ball(2, 1.0),
        lambda x: np.linalg.norm(x - 1) <= 2 + 1e-12,
        lambda d: 1 + 2 * d / np.linalg.norm(d),
    ),
    "l1": (
        L1Ball(2),
        lambda x: abs(x).sum() <= 2 + 1e-9,
        lambda d: 2 * np.sign(d) * (abs(d) == abs(d).max()),
    ),
    "simplex": (Simplex(2), lambda x: x.min() >= 0 and abs(x.sum() - 2) < 1e-9, lambda d: 2 * (d == d.max())),
}


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("spread", [0, 2])
def test_a_projection_is_inside_and_no_point_of_the_set_is_nearer(name, spread):
    domain, inside, farthest = SETS[name]
    random = np.random.default_rng(0)
    for size in (2, 3, 30) * 10:
        w = size * random.normal(size=(2, 4))
        scale = np.exp(spread * random.normal(size=w.shape)) if spread else 1.0
        x = domain.project(w, scale)
        assert inside(x)
        if not np.array_equal(x, w):
            pull = (w - x) / scale * (1 + 1e-13 * random.random(w.shape))  # without ties
            assert np.vdot(pull, farthest(pull) - x) <= 1e-9 * np.linalg.norm(pull)
        assert_allclose(domain.project(x, scale), x, atol=1e-9)


@pytest.mark.parametrize("name", SETS)
def test_the_diameter_is_the_distance_between_opposite_extremes(name):
    domain, _, farthest = SETS[name]
    d = np.random.default_rng(0).normal(size=(2, 3))
    assert domain.diameter(d.shape) == pytest.approx(np.linalg.norm(farthest(d) - farthest(-d)))


def test_a_far_point_still_lands_on_the_simplex():
    assert Simplex().project(np.array([1e20, 0.0, -1e20])).tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: Box([0, 2], [1, 1]), r"between the bounds 2.0 and 1.0 \(index 1\)"),
        (lambda: Box(np.nan, 1), "no number lies between"),
        (lambda: Box([0, 0], [1, 1, 1]), "one shape"),
        (lambda: L2Ball(-1), "radius of L2Ball"),
        (lambda: L2Ball(1, [0, np.nan]), "center of L2Ball"),
        (lambda: Simplex(0), "total of Simplex"),
    ],
)
def test_empty_sets_are_refused(make, says):
    with pytest.raises(talweg.InputError, match=says):
        make()
