"""Each bound against runs of its method: it holds on ordinary problems, and a worst case comes close to it."""

import numpy as np
import pytest
from functions import Known, Logistic, Quadratic, play
from scipy.sparse.linalg import cg

import talweg
from talweg import constraints, experts, optim, schedules, theory

seeds = pytest.mark.parametrize("seed", range(3))
#: Room for rounding where a worst case meets its bound exactly.
ONE = 1 + 1e-9
STEPS = np.arange(1, 151)
CUBE = constraints.Box(-1, 1)


class WorstHuber(Known):
    """The L-smooth Huber function on which a method with fixed steps is slowest after so many of them.

    A method that moves s times a constant slope τ ends at τ(D − sτ) − τ²/2L, which is largest at τ = D/(2s + 1/L).
    """

    start, optimum = np.array([3.0]), np.zeros(1)

    def __init__(self, method, steps, smoothness):
        travel = -play(method, np.ones((steps, 1)), [0.0])[-1, 0]
        self.slope = self.distance / (2 * travel + 1 / smoothness)
        self.smoothness = smoothness

    def gradient(self, w):
        return np.clip(self.smoothness * w, -self.slope, self.slope)

    def value(self, w):
        g = self.gradient(w)
        return g @ (w - g / (2 * self.smoothness))


class Parabola(Known):
    start, optimum = np.array([3.0]), np.zeros(1)

    def __init__(self, curvature):
        self.curvature = curvature

    def gradient(self, w):
        return self.curvature * w

    def value(self, w):
        return self.curvature * w @ w / 2


@seeds
def test_the_smooth_bounds_hold_at_every_step_of_logistic_regression(seed):
    f = Logistic(ridge=0.05, seed=seed)
    L, m, D = f.smoothness, f.ridge, f.distance
    root = np.sqrt(m / L)
    for method, bound in [
        (optim.GradientDescent(0.7 / L), theory.gradient_descent_bound(STEPS, 0.7 / L, D)),
        (optim.GradientDescent(2 / (L + m)), theory.strongly_convex_bound(STEPS, L, m, D)),
        (optim.Nesterov(1 / L), theory.nesterov_bound(STEPS, L, D)),
        (optim.Nesterov(1 / L, (1 - root) / (1 + root)), theory.nesterov_strongly_convex_bound(STEPS, L, m, D)),
    ]:
        assert (f.excess(f.run(method, len(STEPS)))[1:] <= bound).all(), method


@pytest.mark.parametrize("rate", [0.25, 0.1])
def test_gradient_descent_reaches_half_its_bound_which_is_the_most_that_it_can(rate):
    method = optim.GradientDescent(rate)
    f = WorstHuber(method, 200, smoothness=4)
    assert 0.49 < f.run(method, 200).fun / theory.gradient_descent_bound(200, rate, f.distance) < 0.5


def test_nesterov_nearly_meets_its_bound():
    method = optim.Nesterov(1 / 4)
    f = WorstHuber(method, 400, smoothness=4)
    assert 0.95 < f.run(method, 400).fun / theory.nesterov_bound(400, 4, f.distance) <= ONE


def test_the_steepest_parabola_meets_the_strongly_convex_bound_and_factor():
    L, m = 200, 2
    f = Parabola(L)
    result = f.run(optim.GradientDescent(2 / (L + m)), len(STEPS))
    share = result.fun_path[1:] / theory.strongly_convex_bound(STEPS, L, m, f.distance)
    assert 0.9 < share.min() <= share.max() <= ONE
    errors = f.errors(result)
    assert errors[1:] / errors[:-1] == pytest.approx(theory.gradient_descent_factor(L / m))


def test_the_flattest_parabola_shows_nesterovs_linear_rate_to_be_within_a_factor_of_two():
    L, m = 200, 2
    f = Parabola(m)
    values = f.run(optim.Nesterov(1 / L, momentum=9 / 11), 150).fun_path[[100, 150]]
    bounds = theory.nesterov_strongly_convex_bound(np.array([100, 150]), L, m, f.distance)
    assert (values <= bounds).all()
    assert 1.8 < np.log(values[1] / values[0]) / np.log(bounds[1] / bounds[0]) < 2.2


@pytest.mark.parametrize("condition_number", [25, 400])
def test_heavy_ball_contracts_by_its_factor(condition_number):
    f = Parabola(1.0)
    errors = f.errors(f.run("heavy-ball", 300, smoothness=condition_number, strong_convexity=1))
    # The flattest mode is critically damped, so it decays as k times the factor to the k.
    observed = (errors[300] / 300 / (errors[200] / 200)) ** (1 / 100)
    assert observed == pytest.approx(theory.heavy_ball_factor(condition_number), abs=2e-4)


@pytest.mark.parametrize("steps", [5, 30])
def test_conjugate_gradients_nearly_meet_the_lower_bound_on_the_worst_quadratic(steps):
    H, b = theory.worst_quadratic(steps, smoothness=3.0)
    assert 2.9 < np.linalg.eigvalsh(H)[-1] <= 3
    optimum = np.linalg.solve(H, b)
    error = cg(H, b, maxiter=steps)[0] - optimum  # the best point in the span of the gradients
    assert 1 <= (error @ H @ error / 2) / theory.lower_bound(steps, 3.0, np.linalg.norm(optimum)) < 1.15


def test_a_kink_meets_the_subgradient_bound_exactly():
    G, D, steps = 4.0, 2.0, 64
    result = talweg.minimize(
        lambda w: G * abs(w[0]),
        [D],
        jac=lambda w: np.where(w > 0, G, -G),  # at the kink, the least helpful subgradient
        optimizer=optim.Subgradient(lipschitz=G, distance=D),
        max_iter=steps,
    )
    assert result.fun == pytest.approx(theory.subgradient_bound(steps, G, D))


@pytest.mark.parametrize("steps", [20, 200])
def test_the_largest_coordinate_keeps_a_quarter_of_the_strongly_convex_subgradient_bound(steps):
    """max wᵢ + m‖w‖²/2 in k dimensions, where each step reveals one more coordinate."""
    m, norms = 3.0, []

    def subgradient(w):
        g = m * w + np.eye(steps)[np.argmax(w)]
        norms.append(np.linalg.norm(g))
        return g

    method = optim.Subgradient(schedules.Inverse(2 / m, offset=1), average=optim.Average(weighted=True))
    result = talweg.minimize(
        lambda w: w.max() + m * w @ w / 2, np.zeros(steps), jac=subgradient, optimizer=method, max_iter=steps
    )
    least = -1 / (2 * m * steps)
    assert 0.25 < (result.fun - least) / theory.subgradient_strongly_convex_bound(steps, max(norms), m) <= 1


@pytest.mark.parametrize(("eigenvalues", "least_share"), [([2.0, 2.0], 0.999), ([2.0, 3.0], 0.0)])
def test_the_mean_over_every_sequence_of_noise_meets_the_sgd_bound(eigenvalues, least_share):
    """Eight steps with noise of ±B along one direction have 256 outcomes, so the expectation is exact."""
    f, rate, B = Quadratic(eigenvalues), 0.3, 1.5
    signs = 2 * np.array(list(np.ndindex(*[2] * 8))).T - 1
    noise = iter(B * signs[..., None] * np.array([0.6, 0.8]))
    path = talweg.minimize(
        lambda W: 0.0,
        np.tile(f.start, (256, 1)),
        jac=lambda W: (W - f.optimum) @ f.matrix + next(noise, 0),
        optimizer=optim.SGD(rate),
        noisy=True,
        max_iter=8,
        keep_path=True,
    ).path
    found = ((path - f.optimum) ** 2).sum(axis=2).mean(axis=1)
    bound = theory.sgd_bound(np.arange(9), rate, min(eigenvalues), max(eigenvalues), B, f.distance)
    assert (found <= ONE * bound).all()
    assert found[-1] > least_share * bound[-1]


def regret_on_the_cube(method, gradients):
    path = play(method, gradients, np.ones(gradients.shape[1]), domain=CUBE)
    return np.vdot(gradients, path[:-1]) + np.abs(gradients.sum(axis=0)).sum()


def shares_of_the_regret_bounds(gradients, beta2=0.99):
    rounds, dimension = gradients.shape
    G, D = np.linalg.norm(gradients, axis=1).max(), 2 * np.sqrt(dimension)
    amsgrad = optim.Adam(lambda t: 1.5 / np.sqrt(t * (1 - beta2**t)), 0, beta2, epsilon=0, amsgrad=True)
    pairs = [
        (optim.SGD(schedules.Power(D / G)), theory.online_gradient_regret_bound(rounds, G, D)),
        (optim.AdaGrad(2 / np.sqrt(2), epsilon=0), theory.adagrad_regret_bound(gradients, width=2)),
        (amsgrad, theory.amsgrad_regret_bound(gradients, width=2, rate=1.5, beta2=beta2)),
    ]
    return np.array([regret_on_the_cube(method, gradients) / bound for method, bound in pairs])


@seeds
def test_the_regret_bounds_hold_for_heavy_tailed_gradients_of_mixed_scale(seed):
    gradients = np.random.default_rng(seed).standard_t(2, (300, 3)) * [10, 1, 0.01] + [0, 0.2, 0]
    assert (shares_of_the_regret_bounds(gradients) <= 1).all()


def test_a_zigzag_and_then_a_crossing_reach_two_thirds_of_the_regret_bounds():
    """The zigzag charges the learner for every step that it takes, and the crossing for the width of the set."""
    zigzag = np.resize([1.0, -1.0, -1.0, 1.0], 200)
    signs = np.concatenate([zigzag, -np.ones(20), np.resize([1.0, -1.0], 4000), np.ones(120)])
    shares = shares_of_the_regret_bounds(3 * signs[:, None])
    assert 2 / 3 < shares.min() <= shares.max() <= 1


@pytest.mark.parametrize(("beta1", "beta2"), [(0.5, 0.9), (0.9, 0.95)])
def test_geometrically_growing_gradients_meet_adams_step_bound_and_no_others_exceed_it(beta1, beta2):
    def longest_step(gradients):
        return np.abs(
            np.diff(play(optim.Adam(0.1, beta1, beta2, epsilon=0), gradients, 0 * gradients[0]), axis=0)
        ).max()

    bound = theory.adam_step_bound(0.1, beta1, beta2)
    worst = (beta2 / beta1) ** np.maximum(np.arange(-400, 25 / np.log(beta2 / beta1) / 2), 0)
    assert longest_step(worst[:, None]) == pytest.approx(bound, rel=1e-4)
    assert longest_step(np.random.default_rng(0).standard_t(2, (500, 50))) <= ONE * bound


def zigzag_and_then_one_winner(rounds, n_experts, last):
    """Half of the experts err in turn, so the weights never settle. In the last rounds all but one err."""
    losses = (np.arange(rounds)[:, None] + np.arange(n_experts)) % 2.0
    losses[-last:] = np.arange(n_experts) > 0
    return losses


def total_loss(learner, losses):
    total = 0.0
    for each in losses:
        total += learner.probabilities @ each
        learner.update(each)
    return total


def test_hedge_nearly_meets_its_regret_bound():
    losses = zigzag_and_then_one_winner(1000, 16, last=40)
    regret = total_loss(experts.Hedge(16, rate=0.2), losses) - losses.sum(axis=0).min()
    assert 0.95 < regret / theory.hedge_regret_bound(1000, 16, 0.2) <= 1


def test_weighted_majority_nearly_meets_its_bound_beside_a_perfect_expert():
    losses = zigzag_and_then_one_winner(200, 64, last=200)
    loss = total_loss(experts.WeightedMajority(64, beta=0.9), losses)
    assert 0.95 < loss / theory.weighted_majority_bound(0, 64, 0.9) <= 1


def test_weighted_majority_keeps_over_half_of_its_regret_bound():
    losses = zigzag_and_then_one_winner(1000, 16, last=140)
    best = losses.sum(axis=0).min()
    loss = total_loss(experts.WeightedMajority(16, horizon=1000), losses)
    assert 0.5 < (loss - best) / theory.weighted_majority_regret_bound(1000, 16) <= 1


@seeds
@pytest.mark.parametrize("beta", [0.5, 0.9])
def test_the_experts_bounds_hold_for_random_mistakes(seed, beta):
    random = np.random.default_rng(seed)
    losses = (random.random((300, 5)) < random.uniform(0.3, 0.6, 5)).astype(float)
    best = losses.sum(axis=0).min()
    loss = total_loss(experts.WeightedMajority(5, beta=beta), losses)
    assert best < loss <= theory.weighted_majority_bound(best, 5, beta)
    assert loss - best <= theory.hedge_regret_bound(300, 5, rate=-np.log(beta))
