"""Learners that spread their bets over experts, and the bound that each keeps its regret under."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from talweg.blocks.matrix import read_only
from talweg.errors import InputError
from talweg.experts.rounds import NO_TANGENTS, ExpertState, Rules, Tangents, Totals, majority_beta, play
from talweg.inputs import check_count, check_entries, check_range, generator, numbers
from talweg.maths import bounds
from talweg.maths.elementary import Value

#: The most experts, or with switches the most of experts × (switches + 1). An array of that size takes 800 MB.
MAX_EXPERTS = 10**8
#: Between these, the temperature times any logarithm of a probability fits a float.
MIN_RATE, MAX_RATE = 1e-300, 1e300
#: With a share above this, no probability underflows, so each keeps a finite logarithm.
MIN_SHARE = 1e-100
#: It must fit a 64-bit integer.
MAX_HORIZON = 10**18


@dataclass(frozen=True)
class History:
    """A row for each round of a run. Totals include the rounds before the run.

    Parameters
    ----------
    rounds : ndarray
        How many rounds had been played when this one ended.
    probabilities : ndarray
        Those played in the round, before its losses were seen.
    loss, regret, bound : ndarray
        The learner's own, after the round.
    """

    rounds: np.ndarray
    probabilities: np.ndarray
    loss: np.ndarray
    regret: np.ndarray
    bound: np.ndarray


@dataclass(eq=False, frozen=True)
class ExpertLearner:
    """What the learners share. Their settings are frozen, since the bounds rest on them."""

    n_experts: int
    random_state: int | np.random.Generator | None = field(default=0, kw_only=True, repr=False)
    _state: ExpertState = field(init=False, repr=False)
    _rules: Rules = field(init=False, repr=False)
    _random: np.random.Generator = field(init=False, repr=False)

    def _start(self, rules: Rules, rate: float | None, switches: int = 0) -> None:
        n = self.n_experts
        totals = Totals(temperature=1 / rate if rate else 0.0, complexity=math.log(n))
        state = ExpertState(
            probabilities=np.full(n, 1 / n),
            relative_loss=np.zeros(n),
            comparators=np.zeros((switches + 1, n)),
            totals=np.array(totals, float),
            losses=np.zeros(n),
        )
        vars(self).update(_state=state, _rules=rules, _random=generator(self.random_state))

    def __post_init__(self) -> None:
        check_count("n_experts", self.n_experts, 1, MAX_EXPERTS)

    @property
    def probabilities(self) -> np.ndarray:
        """The probability of each expert in the next round."""
        return self._state.probabilities.copy()

    @property
    def rounds(self) -> int:
        """The number of rounds played so far."""
        return int(self._totals.rounds)

    @property
    def loss(self) -> float:
        """The total of each round's expected loss, probabilities · losses."""
        return self._totals.loss

    @property
    def regret(self) -> float:
        """`loss` less the total of the best expert in hindsight."""
        return self._totals.regret

    @property
    def bound(self) -> float:
        """What `regret` is proved not to exceed."""
        return float(self._bound(self._totals))

    def choose(self) -> int:
        """Draw the expert to follow in the next round.

        Returns
        -------
        int
            Its position, from 0.
        """
        return int(self._random.choice(self.n_experts, p=self._state.probabilities))

    def update(self, losses: Any) -> None:
        """Learn from one round, or from many.

        Parameters
        ----------
        losses : array of shape (n_experts,) or (rounds, n_experts)
            The loss of each expert.
        """
        self._play(self._rows("losses", losses), recorded=False)

    def run(self, losses: Any) -> History:
        """`update`, with a record of every round.

        Parameters
        ----------
        losses : array of shape (n_experts,) or (rounds, n_experts)
            The loss of each expert.

        Returns
        -------
        History
            A row for each round.
        """
        played, totals = self._play(self._rows("losses", losses))
        return History(totals.rounds.astype(int), played, totals.loss, totals.regret, self._bound(totals))

    @property
    def _totals(self) -> Totals:
        return Totals(*self._state.totals.tolist())

    def _bound(self, totals: Totals) -> Value:
        raise NotImplementedError

    def _rows(self, name: str, values: Any) -> np.ndarray:
        """The checked values, with a row for each round."""
        rows = numbers(name, values)
        if rows.shape != (0,) and (rows.ndim not in (1, 2) or np.size(rows, -1) != self.n_experts):
            raise InputError(
                f"{name} must hold a number for each of {self.n_experts} experts, or a row of them for each round; "
                f"its shape is {rows.shape}"
            )
        # pandas names the experts, by a table's columns or by one row's index.
        names: Any = values.keys() if hasattr(values, "keys") else ()
        if len(names) and isinstance(names[0], str):
            for known, given in zip(vars(self).setdefault("_names", list(names)), names, strict=True):
                if known != given:
                    raise InputError(f"{name} has {given!r} where it had {known!r}: keep the experts in one order")
        return rows.reshape(-1, self.n_experts)

    def _play(
        self, rows: np.ndarray, recorded: bool = True, tangents: Tangents = NO_TANGENTS
    ) -> tuple[np.ndarray, Totals]:
        """Learn from the rows. If `recorded`, returns the probabilities played and the totals after each round."""
        count = len(rows) if recorded else 0
        played = np.empty((count, self.n_experts))
        history = np.empty((count, len(Totals._fields)))
        play(self._rules, self._state, read_only(rows), played, history, tangents)  # one kernel serves all arrays
        return played, Totals(*history.T)


@dataclass(eq=False, frozen=True)
class Hedge(ExpertLearner):
    """Probabilities in proportion to exp(−η × total loss).

    Parameters
    ----------
    n_experts : int
        The number of experts.
    rate : float, optional
        η, for which regret ≤ ln n/η + ηT/8. With none this is AdaHedge, which needs neither the number of rounds nor
        the range of the losses.
    random_state : int, Generator or None
        The seed for `choose`.

    Examples
    --------
    >>> h = Hedge(2, rate=math.log(3))
    >>> h.update([0, 1])
    >>> h.probabilities.round(2), h.regret, round(h.bound, 2)
    (array([0.75, 0.25]), 0.5, 0.77)

    References
    ----------
    Freund and Schapire (1997), A decision-theoretic generalization of on-line learning; de Rooij, van Erven, Grünwald
    and Koolen (2014), Follow the leader if you can, hedge if you must.
    """

    rate: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rate is not None:
            check_range(self, "rate", MIN_RATE, MAX_RATE)
        self._start(Rules(follows_gaps=self.rate is None), self.rate)

    def _bound(self, totals: Totals) -> Value:
        if self.rate is None:
            return totals.gaps + totals.temperature * totals.complexity
        beyond_hedge = totals.complexity - math.log(self.n_experts)
        with np.errstate(over="ignore"):  # an infinite bound is still true
            return bounds.hedge_regret_bound(totals.square_ranges, self.n_experts, self.rate) + beyond_hedge / self.rate


@dataclass(eq=False, frozen=True)
class FixedShare(Hedge):
    """Hedge, after which a part α of the weight is spread evenly, so that a written-off expert can soon lead again.

    Parameters
    ----------
    n_experts : int
        The number of experts.
    rate : float, optional
        η, as for `Hedge`. The automatic one is tuned for `switches` changes.
    share : float, optional
        α. By default it is 1/(t + 1) after round t.
    switches : int
        `regret` and `bound` are against the best sequence of experts with at most this many changes.
    random_state : int, Generator or None
        The seed for `choose`.

    Examples
    --------
    >>> h = FixedShare(2, switches=1)
    >>> h.update([[0, 1]] * 1000 + [[1, 0]] * 20)
    >>> h.probabilities.round(2), h.regret == h.loss
    (array([0., 1.]), True)

    References
    ----------
    Herbster and Warmuth (1998), Tracking the best expert.
    """

    share: float | None = None
    switches: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("switches", self.switches, 0, MAX_EXPERTS // self.n_experts - 1)
        if self.share is not None:
            check_range(self, "share", MIN_SHARE, 1)
        rules = self._rules._replace(share=float(self.share or 0), falling_share=float(self.share is None))
        self._start(rules, self.rate, self.switches)


@dataclass(eq=False, frozen=True)
class WeightedMajority(ExpertLearner):
    """Follow an expert drawn by weight, and multiply a weight by β for each mistake, or by β^loss for a loss in [0, 1].

    With neither `beta` nor `horizon`, the horizon is the number of the coming round and the weights are
    β^(total loss), so that regret ≤ 2√(T ln n) at all times.

    Parameters
    ----------
    n_experts : int
        The number of experts.
    beta : float, optional
        β, at least 1/2 and below 1.
    horizon : int, optional
        The number of rounds T, for β = max(1/2, 1 − √(ln n/T)).
    random_state : int, Generator or None
        The seed for `choose`.

    Examples
    --------
    >>> h = WeightedMajority(3, beta=0.5)
    >>> h.update([False, True, True])
    >>> h.probabilities
    array([0.5 , 0.25, 0.25])

    References
    ----------
    Littlestone and Warmuth (1994), The weighted majority algorithm.
    """

    beta: float | None = None
    horizon: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.horizon is not None:
            if self.beta is not None:
                raise InputError("give beta or a horizon, not both: the horizon serves only to choose beta")
            check_count("horizon", self.horizon, 1, MAX_HORIZON)
        if self.beta is not None:
            check_range(self, "beta", 0.5, 1, "[)")
        beta = self._beta
        self._start(Rules(follows_rounds=beta is None), None if beta is None else -math.log(beta))

    @property
    def _beta(self) -> float | None:
        return majority_beta(self.n_experts, self.horizon) if self.horizon else self.beta

    def _bound(self, totals: Totals) -> Value:
        if self._beta is None:
            return bounds.weighted_majority_regret_bound(totals.rounds, self.n_experts)
        best = totals.loss - totals.regret
        return bounds.weighted_majority_bound(best, self.n_experts, self._beta) - best

    def _rows(self, name: str, values: Any) -> np.ndarray:
        rows = super()._rows(name, values)
        given = rows.reshape(np.shape(values))
        check_entries(name, given, (given < 0) | (given > 1), "from 0 to 1 for weighted majority. Hedge takes any loss")
        return rows
