"""An online learner's arrays, which grow with its features and classes, and the calls of its kernel."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from talweg.errors import InputError
from talweg.incremental import checkpoint, steps
from talweg.incremental.config import LearnerConfig
from talweg.incremental.pending import IN_ORDER_KEY
from talweg.incremental.standardising import MAX_LOG, baseline, feature_scale
from talweg.incremental.state import (
    COLUMN,
    FORGETTING,
    HEADER,
    LOG,
    LOGIT,
    MADE_AT,
    MAX_CLASSES,
    MIXED,
    OFFSETS,
    PRIOR,
    RATE,
    ROW_WEIGHT,
    STAGED_ENTRIES,
    STAGED_FIELDS,
    STALE,
    WEIGHT,
    LearnerState,
    SparseRows,
    score_count,
)
from talweg.kernels import callbacks
from talweg.maths.methods.averaged import Averaged
from talweg.maths.schedules import Pace

#: Rows in one call of the kernel, which Ctrl-C cannot stop.
ROWS_PER_CALL = 16384
#: With many classes there are fewer, so that a call makes no more scores than this.
SCORES_PER_CALL = 2**17
#: Coordinates whose base learners are mixed at a time, which bounds the temporary array.
COORDINATES_PER_MIX = 1024
#: After a full fit, the prior weight of each faster base learner beside the slowest. It takes about seven units of
#: log loss to overturn.
WARM_START_PRIOR = 1e-3
#: As on x86-64. Elsewhere they are only less apt.
CACHE_LINE_BYTES, HUGE_PAGE_BYTES = 64, 2**21
ROW_TYPES = np.int64, np.uint32, np.float64, np.float64


class Diverged(InputError):
    """A given rate was too high."""


class Scores(NamedTuple):
    """The predictions for some rows."""

    #: A column for each class that was known, or a single one for numbers and for up to two classes.
    values: np.ndarray
    classes: int


class OnlineLearner:
    """A linear model that learns row by row.

    It knows features by their slots, from 1, and classes by their codes, from 0 in the order of arrival.

    Parameters
    ----------
    config : LearnerConfig
        The loss, the method and the penalty.

    Attributes
    ----------
    slots : int
        How many slots are in use, with the intercept's.
    delayed : SparseRows or None
        Rows that were predicted and are still to be learned from.
    """

    def __init__(self, config: LearnerConfig) -> None:
        self.config = config
        self.slots = 1
        self.delayed: SparseRows | None = None
        header = np.zeros(1, HEADER)
        for name, value in config.settings().items():
            header[name] = value
        count = len(config.base_learners)
        ensemble = np.full((4, count), 1 / count)
        ensemble[[RATE, FORGETTING]] = np.transpose(config.base_learners)
        coef = np.zeros((2, 1, count))
        self.state = LearnerState(
            header=header,
            columns=np.zeros(1, COLUMN),
            centred_slots=np.zeros(1, np.uint32),
            coef=coef,
            rule_state=tuple(coef.copy() for _ in range(config.rule.slots)),
            ensemble=ensemble,
            class_totals=np.zeros(2),
            staged_slots=np.zeros(STAGED_ENTRIES, np.uint32),
            staged=_aligned_zeros((STAGED_FIELDS, STAGED_ENTRIES), np.dtype(float)),
            # The rest get their sizes from `_resize_for_outputs` and `reserve`.
            pending=np.zeros(0),
            pending_keys=np.zeros(0, np.int64),
            loss_settings=np.zeros(0),
            coordinates=np.zeros(0, np.int64),
            inputs=np.zeros(0),
            inverse_scales=np.zeros(0),
            scratch=np.zeros(0),
        )
        self._resize_for_outputs(1)

    def __reduce__(self) -> tuple[Any, ...]:
        """Only what is in use is kept, and it comes back writable even from a memory map."""
        return learner_from, (self.config, learner_arrays(self), MAX_CLASSES)

    def __getitem__(self, name: str) -> float:
        """A field of the header."""
        return float(self.state.header[name][0])

    @property
    def outputs(self) -> int:
        """Scores per row."""
        return score_count(self.state.class_totals)

    @property
    def waiting(self) -> int:
        """How many rows are delayed."""
        return len(self.delayed.responses) if self.delayed else 0

    def reserve(self, slots: int, entries: int = 0) -> None:
        """Make room for the slots below `slots`, and for a row of so many `entries`."""
        s = self.state
        if slots > len(s.columns):
            room = slots + slots // 2  # growth by a factor keeps the copying linear in all
            self._move_coefficients(room, s.coef.shape[1])
            self._replace(columns=_grown(s.columns, room), centred_slots=_grown(s.centred_slots, room))
        self.slots = max(self.slots, slots)
        # A row has two coordinates for each entry, for each centred feature that it lacks, and for slot 0.
        needed = 2 * (entries + len(self.state.columns) + 1)
        if needed > len(s.coordinates):
            room = 2 * needed
            self._replace(coordinates=np.empty(room, np.int64), inputs=np.empty(room), inverse_scales=np.empty(room))

    def add_class(self) -> None:
        """Know one class more. From the third on, each adds a score and makes the pending predictions stale."""
        s = self.state
        known = int(self["classes"]) + 1
        s.header["classes"] = known
        if known <= 2:
            return
        if known == 3:  # two classes shared one score
            rule_state = tuple(np.concatenate([0 * each, each], 1) for each in s.rule_state)
            if isinstance(self.config.rule, Averaged):  # its first two arrays sum the iterates and their weights
                rule_state = (self.both_sides(s.rule_state[0], 1), s.rule_state[1].repeat(2, 1), *rule_state[2:])
            self._replace(coef=self.both_sides(s.coef, 1), rule_state=rule_state)
        if known > s.coef.shape[1]:  # spare scores lie among the others, where they take memory, so there are few
            self._move_coefficients(len(s.columns), min(known + known // 4, MAX_CLASSES))
        self._replace(class_totals=_grown(s.class_totals, known))
        self._resize_for_outputs(len(s.pending_keys))
        self.state.pending_keys[:] = s.pending_keys
        self.state.pending[self.pending_places(), MADE_AT] = STALE

    def both_sides(self, scores: np.ndarray, axis: int) -> np.ndarray:
        """The score of each of two classes along `axis`, from the one score that they share."""
        return np.concatenate([-scores, scores], axis) * (0.5 if self["link"] == LOGIT else 1.0)

    def favour_slowest(self) -> None:
        """For a start that is already good: trust the slowest base learner until another proves better."""
        ensemble = self.state.ensemble
        prior = np.full(ensemble.shape[1], WARM_START_PRIOR)
        prior[0] = 1.0
        ensemble[[WEIGHT, PRIOR]] = prior / prior.sum()

    def trust_offsets(self, responses: np.ndarray, rows: int) -> None:
        """Before the first step, take it that so many rows like the first of these were predicted by their offsets."""
        if self["steps"] or self["exposure"]:
            return
        header, weighted = self.state.header, responses[responses[:, ROW_WEIGHT] > 0]
        if not len(weighted):
            return
        header["shifted"] = 1.0
        if not self.config.classify:
            is_log = self["link"] == LOG
            expected = math.exp(np.clip(weighted[0, OFFSETS], -MAX_LOG, MAX_LOG)) if is_log else 1.0
            header["exposure"], header["mean"] = rows * weighted[0, ROW_WEIGHT] * expected, float(is_log)

    def run(self, rows: SparseRows, delay: int = 0) -> Iterator[Scores]:
        """Predict each row, and then learn from the one `delay` rows before it.

        Parameters
        ----------
        rows : SparseRows
            They follow any rows that are still delayed.
        delay : int
            By how many rows the labels are late. So many rows wait for the next call.

        Yields
        ------
        Scores
            The predictions, in pieces. Nothing is learned until they are asked for.
        """
        waiting = self.waiting
        if self.delayed:
            rows = self.delayed.followed_by(rows)
        self.delayed = None
        count = len(rows.responses)
        delay = min(delay, count)  # a longer one means the same, and may not fit an integer of the kernel
        self.reserve_pending(delay + 1)
        if waiting > delay:
            deque(self._process(rows, 0, waiting - delay, 0, steps.LEARN), maxlen=0)
        actions = steps.PREDICT | steps.LEARN | (steps.KEEP if delay else 0)
        yield from self._process(rows, waiting, count, delay, actions)
        if delay and count:
            self.delayed = SparseRows(*map(np.copy, rows.between(max(count - delay, 0), count)))

    def learn_delayed(self) -> None:
        """Learn from the rows that were waiting."""
        if self.delayed:
            list(self.run(self.delayed.between(0, 0)))

    def scores(self, rows: SparseRows) -> np.ndarray:
        """Predictions that leave no trace."""
        pieces = self._process(rows, 0, len(rows.responses), 0, steps.PREDICT)
        return np.concatenate([np.empty((0, self.outputs)), *(each.values for each in pieces)])

    def reserve_pending(self, count: int) -> None:
        """Make room for so many pending predictions."""
        s = self.state
        if count > len(s.pending_keys):
            places = self.pending_places()
            size = 1 << (count - 1).bit_length()
            self._replace(pending=_grown(s.pending[places], size), pending_keys=_grown(s.pending_keys[places], size))
            s.header["head"] = 0
            s.header["tail"] = len(places)

    def pending_places(self) -> np.ndarray:
        """The places in the ring buffer that are in use, oldest first."""
        return np.arange(int(self["head"]), int(self["tail"])) % len(self.state.pending_keys)

    def bind(self, rows: SparseRows, out: np.ndarray, count: int) -> Callable[..., tuple[int, int]]:
        """`steps.predict_update` with its arguments up to `out`, for `count` steps or until `state` is replaced."""
        done = int(self["steps"])
        loss = self.config.loss_for(self.outputs)
        rule = self.config.rule
        rates = Pace(rule.rate or 1.0).after(done, count)
        address, _ = callbacks.derivatives(loss)
        rows = SparseRows(*map(np.ascontiguousarray, rows, ROW_TYPES))
        kernel: Any = steps.predict_update
        # River sizes a model by following its references up to any function. A `partial` would lead it all over Numba.
        return kernel.bound(self.state, rule.twin(), address, loss.outputs > 1, rates, done, rows, out)

    def diverged(self) -> Diverged:
        """The error to raise once a score or a coefficient has overflowed."""
        return Diverged(
            f"{self.config.rule.name} diverged after {self['steps']:,.0f} rows. "
            "Start again with a lower rate, or give no rate to have one chosen"
        )

    def coefficients(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mixture as one model of the features as they were given.

        Returns
        -------
        intercept : ndarray of shape (outputs,)
        slope : ndarray of shape (outputs, slots)
            For each unit of a feature.
        presence : ndarray of shape (outputs, slots)
            What a feature adds by being other than zero.
        """
        s, rule = self.state, self.config.rule
        h = s.header[0]
        in_use = slice(2 * self.slots), slice(self.outputs)
        coef = s.coef[in_use]
        if isinstance(rule, Averaged):
            coef = rule.mean_after(coef, tuple(each[in_use] for each in s.rule_state), h["steps"])
        parts = np.array_split(coef, len(coef) // COORDINATES_PER_MIX + 1)
        coef = np.concatenate([(part * s.ensemble[WEIGHT]).sum(axis=2) for part in parts]).T
        intercept = coef[:, 0] + [baseline(h, s.class_totals, k, self.outputs) for k in range(self.outputs)]
        slope, presence = coef[:, 0::2].copy(), coef[:, 1::2].copy()
        slope[:, 0] = 0.0
        if self.config.adaptive:
            columns = s.columns[: self.slots]
            count, mean = columns["count"], columns["mean"]
            density = np.minimum(count * h["centring"] / max(h["steps"], 1), 1.0)
            linear = self.config.linear or self.config.peaks
            with np.errstate(all="ignore"):
                gap, inverse_scale = feature_scale(np.maximum(count, 1), mean, columns["squares"], density, linear)
            slope *= inverse_scale
            centred = s.centred_slots[: int(h["n_centred"])]
            intercept -= ((slope * gap + presence) * density)[:, centred].sum(axis=1)
            presence += slope * (gap - mean)
        return intercept, slope, presence

    def _process(self, rows: SparseRows, first: int, last: int, delay: int, actions: int) -> Iterator[Scores]:
        """Run the kernel over the rows from `first` up to `last`, and resume it after each new class."""
        self.reserve(0, int(np.diff(rows.ends).max(initial=0)))
        event = 2 * first
        while event < 2 * last:
            start = event // 2
            count = min(last - start, ROWS_PER_CALL, SCORES_PER_CALL // self.outputs)
            out = np.empty((count, self.outputs))
            run = self.bind(rows, out, count if actions & steps.LEARN else 0)
            reason, reached = run(event, 2 * (start + count), delay, actions, IN_ORDER_KEY)
            if reason == steps.DIVERGED:
                raise self.diverged()
            made = out[(event + 1) // 2 - start : (reached + 1) // 2 - start]
            yield Scores(made if reason == steps.DONE else made.copy(), int(self["classes"]))  # a view keeps it all
            event = reached
            if reason == steps.NEW_CLASS:
                self.add_class()

    def _move_coefficients(self, slots: int, outputs: int) -> None:
        """Copy the coefficients and the rule's state to arrays with room for so many slots and scores."""

        def moved(array: np.ndarray) -> np.ndarray:
            larger = _aligned_zeros((2 * slots, outputs, array.shape[2]), array.dtype)
            larger[: 2 * self.slots, : array.shape[1]] = array[: 2 * self.slots]
            return larger

        self._replace(coef=moved(self.state.coef), rule_state=tuple(map(moved, self.state.rule_state)))

    def _resize_for_outputs(self, pending: int) -> None:
        """Make anew the arrays whose shape follows the number of scores."""
        outputs, learners = self.outputs, self.state.coef.shape[2]
        record = MIXED + outputs + outputs * learners
        _, loss_settings = callbacks.derivatives(self.config.loss_for(outputs))
        self._replace(
            pending=np.zeros((pending, record)),
            pending_keys=np.zeros(pending, np.int64),
            loss_settings=loss_settings,
            scratch=np.zeros(steps.SCRATCH_PARTS * record),
        )

    def _replace(self, **arrays: Any) -> None:
        self.state = self.state._replace(**arrays)


def learner_arrays(learner: OnlineLearner) -> dict[str, np.ndarray]:
    """All of a learner's state, by the names that files and pickles use."""
    arrays = checkpoint.stored_arrays(learner.state, learner.slots, learner.pending_places())
    if learner.delayed:
        arrays.update(zip(checkpoint.DELAYED, learner.delayed, strict=True))
    return arrays


def learner_from(config: LearnerConfig, arrays: dict[str, np.ndarray], labels: int) -> OnlineLearner:
    """The learner that `learner_arrays` was given.

    Parameters
    ----------
    config : LearnerConfig
        Its configuration.
    arrays : dict of ndarray
        Its arrays, which are checked and copied.
    labels : int
        How many classes have codes.

    Returns
    -------
    OnlineLearner
        It goes on to the same bits.
    """
    checkpoint.require(labels <= MAX_CLASSES, "classes")
    progress = checkpoint.read_progress(arrays, labels)
    slots, pending = len(arrays["columns"]), len(arrays["tickets"])
    learner = OnlineLearner(config)
    for _ in range(int(progress["classes"])):
        learner.add_class()
    shape = 2 * slots, learner.outputs, len(config.base_learners)
    checkpoint.require(arrays["weights"].shape == shape, "coefficients")
    learner.reserve(slots)
    learner.reserve_pending(pending)
    for name, value in progress.items():
        learner.state.header[name] = value
    for name, place in checkpoint.stored_arrays(learner.state, learner.slots, slice(pending)).items():
        checkpoint.require((arrays[name].shape, arrays[name].dtype) == (place.shape, place.dtype), name)
        place[...] = arrays[name]
    learner.delayed = checkpoint.read_delayed(arrays, labels if config.classify else None)
    return learner


def _grown(array: np.ndarray, length: int) -> np.ndarray:
    """A longer copy. Pages of zeros take no memory until they are written to."""
    grown = _aligned_zeros((length, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


def _aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeros that start on a cache line, so that no pack lies across two, or if they are many, on a huge page."""
    size = math.prod(shape) * dtype.itemsize
    unit = HUGE_PAGE_BYTES if size >= HUGE_PAGE_BYTES // 2 else CACHE_LINE_BYTES
    memory = np.zeros(size + 2 * unit, np.uint8)
    start = -memory.ctypes.data % unit
    return memory[start : start + size].view(dtype).reshape(shape)
