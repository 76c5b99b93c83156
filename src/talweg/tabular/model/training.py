"""What a model remembers of the table that it was fitted on, and of what was asked."""

from dataclasses import dataclass
from typing import Any

from talweg.tabular.reading.speller import TableSpelling


@dataclass(frozen=True)
class Measure:
    """One measure of a model on some rows, such as its accuracy."""

    name: str
    value: float
    #: What the best constant score gets on the same rows.
    baseline: float

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "guessing" in state:  # its name in the first release
            state["baseline"] = state.pop("guessing")
        vars(self).update(state)


@dataclass(frozen=True)
class Training:
    """The table and the options of a fit, as far as a summary shows them or a prediction depends on them."""

    #: The table's name, and its format in words.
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
    #: Why the model has its loss, as a clause.
    why_loss: str
    #: None for an additive model, whose terms have a penalty each.
    alpha: float | None
    l1_ratio: float
    #: As the user gave it, in words.
    class_weight: str | None
    #: Sentences on what the user may not have meant.
    remarks: tuple[str, ...]
    #: The factor on the penalty that freed it of the target's units.
    penalty_scale: float = 1.0
    #: Rows whose targets were too far out to count in the target's centre and scale.
    wild: int = 0
    #: Rows with counts that are among both `rows` and `held_out`, since their copies were divided.
    divided: int = 0
    #: Whether the weights are whole numbers, and the user did not say what they stand for.
    may_be_counts: bool = False
    #: As in `ReadOptions`. A model from before periods were dates goes on reading them as it did.
    decodes_extensions: bool = False
    #: The column whose rows of one value stayed together, and which rows were held out, unless they fell at random.
    split_by: str | None = None
    which_held_out: str = ""
    #: On the rows fitted, the share of the best constant's loss that the model removes, with any class weights.
    explained: float | None = None
    #: How its numbers and dates were spelled.
    reading: TableSpelling = TableSpelling()  # noqa: RUF009 (it is frozen, and older pickles find it on the class)
