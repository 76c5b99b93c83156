"""What a model remembers of the table that it was fitted on, and of what was asked."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Measure:
    name: str
    value: float
    #: What the best constant score gets on the same rows.
    guessing: float


@dataclass(frozen=True)
class Training:
    source: str
    layout: str
    #: "libsvm" or "vw", for a model of sparse text, which reads that format alone.
    sparse: str | None
    #: Where the rows were while the solver ran.
    held: str
    #: Every column, used or not, in order.
    columns: tuple[str, ...]
    #: Whether they were known only by position.
    positional: bool
    #: The user's marks of a missing cell, which hold for new data too.
    na: tuple[str, ...]
    #: Rows fitted, and rows skipped for each reason.
    rows: int
    without_target: int
    without_weight: int
    #: Rows that nothing was learned from, and how the model did on them.
    held_out: int
    test: tuple[Measure, ...]
    ignored: tuple[str, ...]
    why_loss: str
    alpha: float
    l1_ratio: float
    class_weight: str | None
    remarks: tuple[str, ...]
