"""Learners that spread their bets over experts, and the bound that each keeps its regret under."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from talweg.blocks.matrix import read_only
from talweg.errors import InputError
from talweg.experts.rounds import ExpertState, Rules, Totals, majority_beta, play
from talweg.inputs import check_count, check_entries, check_range, generator, numbers
from talweg.kernels.callbacks import Callback
from talweg.maths import bounds
from talweg.maths.elementary import Value

#: The most experts, or with switches the most of experts × (switches + 1).
MOST = 10**8


@dataclass(frozen=True)
class History:
    """A row for each round of a run. Totals include the rounds before the run."""

    #: How many rounds had been played when this one ended.
    rounds: np.ndarray
    #: Those played in the round, before its losses were seen.
    probabilities: np.ndarray
    loss: np.ndarray
    regret: np.ndarray
    bound: np.ndarray


@dataclass(eq=False, frozen=True)
class ExpertLearner:
    n_experts: int
    #: Seeds `choose`.
    random_state: int | np.random.Generator | None = field(default=0, kw_only=True, repr=False)
    _state: ExpertState = field(init=False, repr=False)
    _rules: Rules = field(init=False, repr=False)
    _random: np.random.Generator = field(init=False, repr=False)

    def _begin(self, rules: Rules, rate: float | None, switches: int = 0) -> None:
        n, random = self.n_experts, generator(self.random_state)
        tally = np.array(Totals(temperature=1 / rate if rate else 0.0, complexity=math.log(n)), float)
        state = ExpertState(np.full(n, 1 / n), np.zeros(n), np.zeros((switches + 1, n)), tally, np.zeros(n))
        vars(self).update(_state=state, _rules=rules, _random=random)  # the settings are frozen, as bounds rest on them

    def __post_init__(self) -> None:
        check_count("n_experts", self.n_experts, 1, MOST)

    @property
    def probabilities(self) -> np.ndarray:
        """Of each expert in the next round."""
        return self._state.probabilities.copy()

    @property
    def rounds(self) -> int:
        return int(self._tally.rounds)

    @property
    def loss(self) -> float:
        """The total of each round's expected loss, probabilities · losses."""
        return self._tally.loss

    @property
    def regret(self) -> float:
        """`loss` less the total of the best expert in hindsight."""
        return self._tally.regret

    @property
    def bound(self) -> float:
        """What `regret` is proved not to exceed."""
        return float(self._bound(self._tally))

    def choose(self) -> int:
        """Draw the expert to follow in the next round."""
        return int(self._random.choice(self.n_experts, p=self._state.probabilities))

    def update(self, losses: Any) -> None:
        """Learn from a loss for each expert, or from a row of them for each of many rounds."""
        self._play(self._rows("losses", losses), recorded=False)

    def run(self, losses: Any) -> History:
        """`update`, with a record of every round."""
        played, tally, _ = self._play(self._rows("losses", losses))
        return History(tally.rounds.astype(int), played, tally.loss, tally.regret, self._bound(tally))

    @property
    def _tally(self) -> Totals:
        return Totals(*self._state.tally.tolist())

    def _bound(self, tally: Totals) -> Value:
        raise NotImplementedError

    def _rows(self, name: str, values: Any) -> np.ndarray:
        rows = numbers(name, values)
        if rows.shape != (0,) and (rows.ndim > 2 or rows.shape[-1:] != (self.n_experts,)):
            raise InputError(
                f"{name} must hold a number for each of {self.n_experts} experts, or a row of them for each round; "
                f"its shape is {rows.shape}"
            )
        # pandas names the experts, by a table's columns or by one row's index.
        if hasattr(values, "keys") and len(names := values.keys()) and isinstance(names[0], str):
            for known, given in zip(vars(self).setdefault("_names", list(names)), names, strict=True):
                if known != given:
                    raise InputError(f"{name} has {given!r} where it had {known!r}: keep the experts in one order")
        return rows.reshape(-1, self.n_experts)

    def _play(
        self, rows: np.ndarray, recorded: bool = True, slope: Callback | None = None, outcomes: Any = ()
    ) -> tuple[np.ndarray, Totals, np.ndarray]:
        """The probabilities played, the tally after each round, and the forecasts."""
        count, outcomes = len(rows) * recorded, np.array(outcomes, float)
        played, tallies = np.empty((count, self.n_experts)), np.empty((count, len(Totals._fields)))
        forecasts, rows = np.empty_like(outcomes), read_only(rows)  # one kernel then serves writable arrays too
        play(self._rules, self._state, rows, played, tallies, slope or (0, forecasts), outcomes, forecasts)
        return played, Totals(*tallies.T), forecasts


@dataclass(eq=False, frozen=True)
class Hedge(ExpertLearner):
    """Probabilities in proportion to exp(−η × total loss).

    η is `rate`, and regret ≤ ln n/η + ηT/8. With no rate this is AdaHedge, which needs neither the number of rounds
    nor the range of the losses.

    >>> h = Hedge(2, rate=math.log(3))
    >>> h.update([0, 1])
    >>> h.probabilities.round(2), h.regret, round(h.bound, 2)
    (array([0.75, 0.25]), 0.5, 0.77)

    Freund and Schapire (1997), A decision-theoretic generalization of on-line learning; de Rooij, van Erven, Grünwald
    and Koolen (2014), Follow the leader if you can, hedge if you must.
    """

    rate: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rate is not None:
            check_range(self, "rate", 1e-300, 1e300)
        self._begin(Rules(follows_gaps=self.rate is None), self.rate)

    def _bound(self, tally: Totals) -> Value:
        if self.rate is None:
            return tally.gaps + tally.temperature * tally.complexity
        beyond_hedge = tally.complexity - math.log(self.n_experts)
        return bounds.hedge_regret_bound(tally.span, self.n_experts, self.rate) + beyond_hedge / self.rate


@dataclass(eq=False, frozen=True)
class FixedShare(Hedge):
    """Hedge, after which a part α of the weight is spread evenly, so that a written-off expert can soon lead again.

    α is `share`, or 1/(t + 1) after round t. `regret` and `bound` are against the best sequence of experts with at
    most `switches` changes. The automatic rate is tuned for that many.

    >>> h = FixedShare(2, switches=1)
    >>> h.update([[0, 1]] * 1000 + [[1, 0]] * 20)
    >>> h.probabilities.round(2), h.regret == h.loss
    (array([0., 1.]), True)

    Herbster and Warmuth (1998), Tracking the best expert.
    """

    share: float | None = None
    switches: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("switches", self.switches, 0, MOST // self.n_experts - 1)
        if self.share is not None:
            check_range(self, "share", 1e-100, 1)
        rules = self._rules._replace(share=float(self.share or 0), falling_share=float(self.share is None))
        self._begin(rules, self.rate, self.switches)


@dataclass(eq=False, frozen=True)
class WeightedMajority(ExpertLearner):
    """Follow an expert drawn by weight, and multiply a weight by β for each mistake, or by β^loss for a loss in [0, 1].

    Give `beta`, or the number of rounds T as `horizon` for β = max(1/2, 1 − √(ln n/T)). With neither, T is the number
    of the coming round and the weights are β^(total loss), so that regret ≤ 2√(T ln n) at all times.

    >>> h = WeightedMajority(3, beta=0.5)
    >>> h.update([False, True, True])
    >>> h.probabilities
    array([0.5 , 0.25, 0.25])

    Littlestone and Warmuth (1994), The weighted majority algorithm.
    """

    beta: float | None = None
    horizon: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.horizon is not None:
            if self.beta is not None:
                raise InputError("give beta or a horizon, not both: the horizon serves only to choose beta")
            check_count("horizon", self.horizon, 1, 10**18)
        if self.beta is not None:
            check_range(self, "beta", 0.5, 1, "[)")
        self._begin(Rules(follows_rounds=self._beta is None), self._beta and -math.log(self._beta))

    @property
    def _beta(self) -> float | None:
        return majority_beta(self.n_experts, self.horizon) if self.horizon else self.beta

    def _bound(self, tally: Totals) -> Value:
        if self._beta is None:
            return bounds.weighted_majority_regret_bound(tally.rounds, self.n_experts)
        best = tally.loss - tally.regret
        return bounds.weighted_majority_bound(best, self.n_experts, self._beta) - best

    def _rows(self, name: str, values: Any) -> np.ndarray:
        rows = super()._rows(name, values)
        given = rows.reshape(np.shape(values))
        check_entries(name, given, (given < 0) | (given > 1), "from 0 to 1 for weighted majority. Hedge takes any loss")
        return rows
