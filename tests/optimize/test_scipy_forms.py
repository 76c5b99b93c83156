"""Every form in which SciPy takes derivatives, bounds and callbacks."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.optimize import BFGS, SR1, Bounds, rosen, rosen_der, rosen_hess, rosen_hess_prod
from scipy.sparse.linalg import LinearOperator

import talweg

START = np.array([-1.2, 1.0, 0.8])


def through_scipy(*arguments, **options):
    return scipy.optimize.minimize(*arguments, method=talweg.scipy_method(), **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("minimize", [talweg.minimize, through_scipy])
@pytest.mark.parametrize(
    "given",
    [
        {"hessp": lambda x, p, c: c * rosen_hess_prod(x, p)},
        {"hess": lambda x, c: c * rosen_hess(x), "hessp": lambda x, p, c: 1 / 0},
        {"hess": lambda x, c: scipy.sparse.csr_array(c * rosen_hess(x))},
        {"hess": lambda x, c: LinearOperator((3, 3), lambda p: c * rosen_hess_prod(x, p), dtype=float)},
        *({"hess": scheme} for scheme in ("2-point", "3-point", "cs")),
    ],
)
def test_each_form_of_the_hessian_gives_newtons_steps(minimize, given):
    points = []
    result = minimize(
        lambda x, c: c * rosen(x), START, (3.0,), jac=lambda x, c: c * rosen_der(x), callback=points.append, **given
    )
    expected = talweg.minimize(rosen, START, jac=rosen_der, hess=rosen_hess, keep_path=True).path
    assert (result.success, result.method) == (True, "newton")
    assert_allclose(points[:10], expected[1:11], atol=1e-5)


@pytest.mark.parametrize("strategy", [BFGS, SR1])
def test_an_update_strategy_needs_far_fewer_steps_than_gradients_alone(strategy):
    result = through_scipy(rosen, START, jac=rosen_der, hess=strategy())
    assert result.success and result.nit < talweg.minimize(rosen, START, jac=rosen_der, optimizer="nesterov").nit / 3
    assert_allclose(result.x, 1, atol=1e-5)


def test_many_parameters_with_products_alone_form_no_matrix():
    result = talweg.minimize(lambda x: x @ x, np.ones(20_000), jac=lambda x: 2 * x, hessp=lambda x, p: 2 * p)
    assert (result.success, result.nhev) == (True, 0) and result.njev < 200


@pytest.mark.parametrize(("scheme", "error"), [("2-point", 1e-8), ("3-point", 1e-8), ("cs", 1e-14)])
def test_each_scheme_gives_the_gradient(scheme, error):
    assert_allclose(talweg.minimize(rosen, START, jac=scheme, max_iter=0).jac, rosen_der(START), rtol=error)
    assert_allclose(talweg.minimize(rosen, START, jac=scheme, hess="2-point").x, 1, atol=1e-5)


def test_complex_steps_need_a_complex_function():
    with pytest.raises(talweg.InputError, match="complex"):
        talweg.minimize(lambda x: np.abs(x).sum(), START, jac="cs")


@pytest.mark.parametrize(
    "bounds",
    [
        Bounds(ub=0.5, keep_feasible=True),
        Bounds([-np.inf] * 4, 0.5),
        [(None, np.array([0.5]))] + [(-np.inf, 0.5)] * 3,
        np.array([[None, 0.5]] * 4),
    ],
)
@pytest.mark.parametrize("shape", [(4,), (2, 2)])
def test_each_form_of_bounds(bounds, shape):
    assert_allclose(talweg.minimize(lambda x: np.sum((x - 1) ** 2), np.zeros(shape), bounds=bounds).x, 0.5)


def test_a_callback_with_state_stops_by_returning_true_and_all_points_can_be_returned():
    result = through_scipy(rosen, START, callback=lambda x, state: state.nit == 3, options={"return_all": True})
    assert (result.nit, result.status, len(result.allvecs)) == (3, 99, 4)
