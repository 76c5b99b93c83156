"""A learner's arrays, which grow with its columns and classes, and the calls of its kernel."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numba
import numpy as np

from talweg.errors import InputError
from talweg.incremental import steps
from talweg.incremental.config import LearnerConfig
from talweg.incremental.mixing import IN_TURN
from talweg.incremental.standardising import baseline, units
from talweg.incremental.state import (
    COLUMN,
    HEADER,
    LOGIT,
    MAX_CLASSES,
    PRIOR,
    PROGRESS,
    SHARE,
    STAMP,
    VOID,
    LearnerState,
    SparseRows,
)
from talweg.kernels import callbacks
from talweg.maths.losses.softmax import Softmax
from talweg.maths.methods.averaged import Averaged
from talweg.maths.schedules import Pace

#: Predictions of single rows that can await their labels.
AWAITED = 4096
#: Rates are worked out for at least this many steps at a time.
RATES = 4096
#: Rows in one call of the kernel, which Ctrl-C cannot stop.
STRETCH = 16384
DELAYED = "ends", "slots", "values", "facts"
ROW_TYPES = np.int64, np.uint32, np.float64, np.float64
#: The compiled kernel for each kind of rule.
_CODE: dict[Any, Any] = {}


class Diverged(InputError):
    """A given rate was too high."""


class Scores(NamedTuple):
    """The predictions for some rows."""

    #: A column for each class that was known, or a single one for numbers and for up to two classes.
    values: np.ndarray
    classes: int


class OnlineLearner:
    """Columns are known to it by their slots, from 1, and classes by their codes, from 0 in the order of arrival."""

    def __init__(self, config: LearnerConfig) -> None:
        self.config, self.slots = config, 1
        header = np.zeros(1, HEADER)
        for name, value in config.settings().items():
            header[name] = value
        M = len(config.lanes)
        W, none = np.zeros((2, 1, M)), np.zeros(0)
        lanes = np.vstack([np.full((2, M), 1 / M), np.transpose(config.lanes)])
        memory = tuple(W.copy() for _ in range(config.rule.slots))
        columns, whole = np.zeros(1, COLUMN), np.zeros(0, np.int64)
        self.state = LearnerState(
            header, columns, np.zeros(1, np.uint32), W, memory, lanes, np.zeros(2), none, whole, none, whole, none, none
        )
        #: Rows that were predicted and whose labels are still to come.
        self.delayed: SparseRows | None = None
        self._fit_scores(1)

    def __reduce__(self) -> tuple[Any, ...]:
        """Only what is in use is kept, and it comes back writable even from a memory map."""
        return learner_from, (self.config, learner_arrays(self), MAX_CLASSES)

    def __getitem__(self, name: str) -> float:
        """A field of the header."""
        return float(self.state.header[name][0])

    @property
    def outputs(self) -> int:
        return self.state.W.shape[1]

    def reserve(self, slots: int, entries: int = 0) -> None:
        """Make room for the slots below this, and for a row of so many entries."""
        s, self.slots = self.state, max(self.slots, slots)
        if self.slots > len(s.columns):
            room = self.slots + self.slots // 2
            W, *memory = (_grown(each, 2 * room) for each in (s.W, *s.memory))
            self._replace(columns=_grown(s.columns, room), commons=_grown(s.commons, room), W=W, memory=tuple(memory))
        if (most := 2 * (entries + len(self.state.columns)) + 2) > len(s.places):
            self._replace(places=np.empty(2 * most, np.int64), inputs=np.empty(4 * most))

    def add_class(self) -> None:
        """A third class turns one score into three. Predictions that await labels are then of no use."""
        s, known = self.state, int(self["classes"]) + 1
        s.header["classes"] = known
        if known > 2:
            W, memory = s.W, s.memory
            if known == 3:
                W, memory = self.both_sides(W, 1), tuple(np.concatenate([0 * each, each], 1) for each in memory)
                if isinstance(self.config.rule, Averaged):
                    memory = (self.both_sides(s.memory[0], 1), s.memory[1].repeat(2, 1), *memory[2:])
            W, *memory = (np.pad(each, ((0, 0), (0, 1), (0, 0))) for each in (W, *memory))
            self._replace(W=W, memory=tuple(memory), counts=_grown(s.counts, known))
            self._fit_scores(len(s.tickets))
            self.state.tickets[:], self.state.issued[self.awaited(), STAMP] = s.tickets, VOID

    def both_sides(self, scores: np.ndarray, axis: int) -> np.ndarray:
        """The score of each of two classes, from the one score that they share."""
        return np.concatenate([-scores, scores], axis) * (0.5 if self["link"] == LOGIT else 1.0)

    def start_slowly(self) -> None:
        """For a start that is already good: trust the slowest lane until another proves better."""
        lanes = self.state.lanes
        lanes[[SHARE, PRIOR]] = (prior := np.where(np.arange(lanes.shape[1]), 1e-3, 1.0)) / prior.sum()

    def run(self, rows: SparseRows, delay: int = 0) -> Iterator[Scores]:
        """Predict each row, and then learn from the one `delay` rows before it. The rest wait for the next call."""
        waiting = len(self.delayed.responses) if self.delayed else 0
        rows = self.delayed.then(rows) if self.delayed else rows
        count, self.delayed = len(rows.responses), None
        self.await_up_to(min(delay, count) + 1)
        if waiting > delay:
            list(self._turns(rows, 0, waiting - delay, 0, steps.LEARN))
        yield from self._turns(rows, waiting, count, delay, steps.PREDICT + steps.LEARN + steps.ISSUE * (delay > 0))
        if min(delay, count):
            self.delayed = SparseRows(*map(np.copy, rows.between(max(count - delay, 0), count)))

    def catch_up(self) -> None:
        """Learn from the rows that were waiting."""
        if self.delayed:
            list(self.run(self.delayed.between(0, 0)))

    def scores(self, rows: SparseRows) -> np.ndarray:
        """Predictions that leave no trace."""
        pieces = self._turns(rows, 0, len(rows.responses), 0, steps.PREDICT)
        return np.concatenate([np.empty((0, self.outputs)), *(each.values for each in pieces)])

    def await_up_to(self, count: int) -> None:
        s = self.state
        if count > len(s.tickets):
            live, size = self.awaited(), 1 << (count - 1).bit_length()
            self._replace(issued=_grown(s.issued[live], size), tickets=_grown(s.tickets[live], size))
            s.header["head"], s.header["tail"] = 0, len(live)

    def awaited(self) -> np.ndarray:
        """The places in the ring that are in use, oldest first."""
        return np.arange(int(self["head"]), int(self["tail"])) % len(self.state.tickets)

    def bound(self, rows: SparseRows, out: np.ndarray, count: int) -> Callable[..., tuple[int, int]]:
        """The kernel with its first arguments, good for `count` steps or until `state` is replaced.

        Numba's dispatcher takes longer to choose the code than a row takes to learn, so this is the code itself.
        """
        done, loss, rule = int(self["steps"]), self.config.loss_for(self.outputs), self.config.rule
        rates, address = Pace(rule.rate or 1.0).after(done, count), callbacks.derivatives(loss)[0]
        rows = SparseRows(*map(np.ascontiguousarray, rows, ROW_TYPES))
        first = self.state, rule.twin(), address, isinstance(loss, Softmax), rates, done, rows, out
        if (key := (type(rule), type(getattr(rule, "inner", None)), rule.slots)) not in _CODE:
            _CODE[key] = steps.turns.compile(tuple(map(numba.typeof, (*first, 0, 0, 0, 0, 0))))  # type: ignore[attr-defined]
        # River sizes a model by following its references up to any function. A `partial` would lead it all over Numba.
        code = _CODE[key]
        return lambda *rest: code(*(first + rest))

    def diverged(self) -> Diverged:
        return Diverged(
            f"{self.config.rule.name} diverged after {self['steps']:,.0f} rows. "
            "Start again with a lower rate, or let rate=None choose one"
        )

    def coefficients(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By score: the intercept; by slot, the slope in the column's own unit; and the step from zero to not zero."""
        s, h, rule = self.state, self.state.header[0], self.config.rule
        W, memory = s.W[: 2 * self.slots], tuple(each[: 2 * self.slots] for each in s.memory)
        W = rule.mean_after(W, memory, h["steps"]) if isinstance(rule, Averaged) else W
        W = (W * s.lanes[SHARE]).sum(axis=2).T
        intercept = W[:, 0] + [baseline(h, s.counts, k, self.outputs) for k in range(self.outputs)]
        slope, jump = W[:, 0::2].copy(), W[:, 1::2].copy()
        slope[:, 0] = 0.0
        if self.config.adaptive:
            c = s.columns[: self.slots]
            often = np.minimum(c["count"] * h["centring"] / max(h["steps"], 1), 1.0)
            linear = self.config.linear or self.config.peaks
            with np.errstate(all="ignore"):
                gap, inverse = units(np.maximum(c["count"], 1), c["mean"], c["squares"], often, linear)
            slope *= inverse
            common = s.commons[: int(h["commons"])]
            intercept -= ((slope * gap + jump) * often)[:, common].sum(axis=1)
            jump += slope * (gap - c["mean"])
        return intercept, slope, jump

    def _turns(self, rows: SparseRows, first: int, last: int, delay: int, actions: int) -> Iterator[Scores]:
        self.reserve(0, int(np.diff(rows.ends).max(initial=0)))
        out = np.empty((last, self.outputs))
        for start in range(first, last, STRETCH):
            turn, stop = 2 * start, min(start + STRETCH, last)
            while turn < 2 * stop:
                run = self.bound(rows, out, stop - start if actions & steps.LEARN else 0)
                why, reached = run(turn, 2 * stop, delay, actions, IN_TURN)
                if why == steps.DIVERGED:
                    raise self.diverged()
                yield Scores(out[(turn + 1) // 2 : (reached + 1) // 2], int(self["classes"]))
                turn = reached
                if why == steps.NEW_CLASS:
                    self.add_class()
                    out = np.empty((last, self.outputs))

    def _fit_scores(self, awaited: int) -> None:
        """Make the arrays whose shape follows the number of scores."""
        _, K, M = self.state.W.shape
        line, shape = 1 + K + K * M, callbacks.derivatives(self.config.loss_for(K))[1]
        issued, tickets = np.zeros((awaited, line)), np.zeros(awaited, np.int64)
        self._replace(issued=issued, tickets=tickets, shape=shape, work=np.zeros(steps.PARTS * line))

    def _replace(self, **arrays: Any) -> None:
        self.state = self.state._replace(**arrays)


def _grown(array: np.ndarray, length: int) -> np.ndarray:
    """Pages of zeros take no memory until they are written to."""
    grown = np.zeros((length, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


def learner_arrays(learner: OnlineLearner) -> dict[str, np.ndarray]:
    s, slots, awaited = learner.state, learner.slots, learner.awaited()
    progress = s.header.copy()
    progress["head"], progress["tail"] = 0, len(awaited)
    arrays = {
        "progress": np.array([progress[name][0] for name in PROGRESS]),
        "columns": s.columns[:slots].view(np.float64).reshape(slots, -1),
        "commons": s.commons[: int(learner["commons"])],
        "lanes": s.lanes,
        "counts": s.counts,
        "weights": s.W[: 2 * slots],
        **{f"memory{k}": each[: 2 * slots] for k, each in enumerate(s.memory)},
        "issued": s.issued[awaited],
        "tickets": s.tickets[awaited],
    }
    return arrays | {f"backlog_{name}": each for name, each in zip(DELAYED, learner.delayed or (), strict=False)}


def learner_from(config: LearnerConfig, arrays: dict[str, np.ndarray], labels: int) -> OnlineLearner:
    """`labels` is how many classes have codes."""
    learner, progress = OnlineLearner(config), dict(zip(PROGRESS, arrays["progress"].tolist(), strict=True))
    slots, commons, awaited = len(arrays["columns"]), arrays["commons"], len(arrays["tickets"])
    counted = progress["commons"], progress["head"], progress["tail"]
    _require(counted == (len(commons), 0, awaited) and 0 <= progress["steps"] < 2**53, "counts of rows")
    _require(0 <= progress["classes"] <= labels <= MAX_CLASSES, "classes")
    for _ in range(int(progress["classes"])):
        learner.add_class()
    _require(arrays["weights"].shape == (2 * slots, *learner.state.W.shape[1:]), "coefficients")
    common = arrays["columns"][:, -1]
    _require(np.array_equal(np.flatnonzero(common), np.sort(commons)), "common columns")
    learner.reserve(slots)
    learner.await_up_to(awaited)
    s = learner.state
    for name, value in progress.items():
        s.header[name] = value
    places = learner_arrays(learner) | {"issued": s.issued[:awaited], "tickets": s.tickets[:awaited]}
    for name, place in places.items():
        _require((arrays[name].shape, arrays[name].dtype) == (place.shape, place.dtype), name)
        place[...] = arrays[name]
    if "backlog_ends" in arrays:
        learner.delayed = ends, used, values, responses = SparseRows(
            *(arrays[f"backlog_{name}"].copy() for name in DELAYED)
        )
        kinds = [(each.dtype, each.ndim) for each in learner.delayed]
        _require(kinds == [(np.int64, 1), (np.uint32, 1), (np.float64, 1), (np.float64, 2)], "waiting rows")
        rising = len(ends) == len(responses) + 1 and ends[0] == 0 and (np.diff(ends) >= 0).all()
        coded = not config.classify or np.isin(responses[responses[:, 1] != 0, 0], np.arange(labels)).all()
        inside = ends[-1] == len(used) == len(values) and (used < slots).all() and responses.shape[1] >= 2
        _require(bool(rising and coded and inside and np.isfinite(responses).all()), "waiting rows")
    return learner


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"its {what} do not fit the rest")
