"""A learner's state as named arrays, as files and pickles hold it. The names are part of the stored format."""

import numpy as np

from talweg.incremental.state import OFFSETS, PROGRESS, ROW_WEIGHT, TARGET, LearnerState, SparseRows, score_count

#: The stored names of the fields of the delayed rows.
DELAYED = "backlog_ends", "backlog_slots", "backlog_values", "backlog_facts"
#: The type and the number of dimensions of each.
DELAYED_TYPES = [(np.int64, 1), (np.uint32, 1), (np.float64, 1), (np.float64, 2)]


def stored_arrays(s: LearnerState, slots: int, pending: np.ndarray | slice) -> dict[str, np.ndarray]:
    """The parts of the state that are in use.

    Parameters
    ----------
    s : LearnerState
        The state.
    slots : int
        How many slots are in use.
    pending : ndarray or slice
        The places of the pending predictions, oldest first. With a slice, all the arrays but "progress" are views.

    Returns
    -------
    dict of ndarray
        The arrays by their stored names.
    """
    header = s.header[0]
    keys = s.pending_keys[pending]
    in_use = slice(2 * slots), slice(score_count(s.class_totals))
    progress = {name: header[name] for name in PROGRESS} | {"head": 0.0, "tail": len(keys)}
    return {
        "progress": np.array(list(progress.values()), np.float64),
        "columns": s.columns[:slots].view(np.float64).reshape(slots, -1),
        "commons": s.centred_slots[: int(header["n_centred"])],
        "lanes": s.ensemble,
        "counts": s.class_totals,
        "weights": s.coef[in_use],
        **{f"memory{k}": each[in_use] for k, each in enumerate(s.rule_state)},
        "issued": s.pending[pending],
        "tickets": keys,
    }


def read_progress(arrays: dict[str, np.ndarray], max_classes: int) -> dict[str, float]:
    """The stored fields of the header by name, once its counts agree with the arrays and with `max_classes`."""
    progress = dict(zip(PROGRESS, arrays["progress"].tolist(), strict=True))
    centred = arrays["commons"]
    counts = progress["n_centred"], progress["head"], progress["tail"]
    require(counts == (len(centred), 0, len(arrays["tickets"])), "counts of rows")
    require(0 <= progress["steps"] < 2**53, "counts of rows")  # a float counts exactly up to here
    require(0 <= progress["classes"] <= max_classes, "classes")
    require(np.array_equal(np.flatnonzero(arrays["columns"][:, -1]), np.sort(centred)), "centred columns")
    return progress


def read_delayed(arrays: dict[str, np.ndarray], n_labels: int | None) -> SparseRows | None:
    """A checked copy of the delayed rows, if there are any. `n_labels` is None for a regression."""
    if DELAYED[0] not in arrays:
        return None
    rows = SparseRows(*(arrays[name].copy() for name in DELAYED))
    ends, slots, values, responses = rows
    what = "waiting rows"
    require([(each.dtype, each.ndim) for each in rows] == DELAYED_TYPES, what)
    require(len(ends) == len(responses) + 1 and ends[0] == 0 and (np.diff(ends) >= 0).all(), what)
    require(ends[-1] == len(slots) == len(values) and (slots < len(arrays["columns"])).all(), what)
    require(responses.shape[1] >= OFFSETS and np.isfinite(responses).all(), what)
    if n_labels is not None:
        codes = responses[responses[:, ROW_WEIGHT] != 0, TARGET]
        require(np.isin(codes, np.arange(n_labels)).all(), what)
    return rows


def require(holds: bool | np.bool_, what: str) -> None:
    """Refuse stored arrays that disagree, since the kernel takes every shape and index on trust."""
    if not holds:
        raise ValueError(f"its {what} do not fit the rest")
