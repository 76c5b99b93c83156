"""The options that shape a stream's model, and the record of which of them the user gave."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from talweg.errors import InputError, Option
from talweg.incremental.config import LearnerConfig
from talweg.inputs import LARGEST
from talweg.io.cells import category_key
from talweg.maths.losses.base import Loss
from talweg.maths.losses.registry import make_loss
from talweg.options import ColumnOptions, OnlineOptions, StreamModelOptions, split_group, split_loss_parameters
from talweg.tabular.features.spec import LOSS_FOR_NUMBERS, requested_loss
from talweg.wording import quoted

#: The options that may differ when a stream resumes, because nothing that was learned depends on them.
MAY_CHANGE = ("delay", "skip_bad_lines", "date_format")


@dataclass(frozen=True)
class StreamOptions:
    """All the options that shape a stream's model."""

    model: StreamModelOptions
    online: OnlineOptions
    columns: ColumnOptions
    #: Only those that the user gave, by name. A checkpoint stores these.
    given: Mapping[str, Any]

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Sort options into their groups, and check those that can be checked alone.

        Parameters
        ----------
        keywords : mapping
            The options that were given, as the command parsed them or as a checkpoint stored them.

        Returns
        -------
        StreamOptions
        """
        given = dict(keywords)
        if "class_weight" in given:
            given["class_weight"] = _weights_by_key(given["class_weight"])
        loss_parameters, _ = split_loss_parameters(given)
        model, _ = split_group(StreamModelOptions, given)
        online, _ = split_group(OnlineOptions, given)
        columns, _ = split_group(ColumnOptions, given)
        return cls(
            StreamModelOptions(loss_parameters=loss_parameters, **model),
            OnlineOptions(**online),
            ColumnOptions(**columns),
            given,
        )

    def __post_init__(self) -> None:
        if self.online.delay < 0:
            raise InputError(Option("delay"), f" takes a number of rows, zero or more, not {self.online.delay}")
        labels = self.online.classes
        if len(set(map(category_key, labels))) != len(labels) or not all(labels):
            shown = quoted(",".join(labels))
            raise InputError(Option("classes"), f" takes different labels with commas between, not {shown}")

    @property
    def loss(self) -> Loss | None:
        """The loss that the user chose. None leaves it to the first rows."""
        return requested_loss(self.model, self.columns)

    @property
    def skip_bad_lines(self) -> bool:
        """Whether a row that cannot be used is counted and passed over. Otherwise it stops the stream."""
        return bool(self.given.get("skip_bad_lines"))

    def check_new(self) -> None:
        """Raise `InputError` before any row is read, if no new model could be made with these options."""
        self.learner_config(self.loss or make_loss(LOSS_FOR_NUMBERS), sparse=False)

    def learner_config(self, loss: Loss, sparse: bool) -> LearnerConfig:
        """What the learner is to do under this loss, on a table or on `sparse` text."""
        return LearnerConfig(
            loss,
            classify=loss.classifies,
            optimizer=self.online.optimizer,
            alpha=self.model.alpha,  # type: ignore[arg-type]  # it explains why "auto" cannot be had
            l1_ratio=self.model.l1_ratio,
            peaks=sparse and self.online.optimizer != "auto",
        )

    def resuming(self, saved: Mapping[str, Any], loss: Loss) -> Self:
        """These options together with a saved model's.

        Parameters
        ----------
        saved : mapping
            The options that were given to the earlier runs.
        loss : Loss
            The saved model's loss, which the first rows may have chosen.

        Returns
        -------
        StreamOptions

        Raises
        ------
        InputError
            If one of these differs from the value that the model was trained with, given or not.
        """
        defaults = asdict(StreamModelOptions()) | asdict(OnlineOptions()) | asdict(ColumnOptions())
        in_force = {**defaults, "loss": loss.name, **loss.parameters, **saved}
        for name, value in self.given.items():
            before = in_force.get(name)
            if name not in MAY_CHANGE and value != before:
                was = "not given" if before in (None, ()) else quoted(before)
                raise InputError(Option(name), f" cannot change when a stream resumes, and it was {was}")
        return self.from_keywords({**saved, **self.given})


def _weights_by_key(class_weight: Any) -> dict[str, float]:
    """Keyed so that any spelling of a label, such as 1 or 1.0, finds its weight."""
    if not isinstance(class_weight, Mapping) or not all(0 < weight < LARGEST for weight in class_weight.values()):
        raise InputError(
            Option("class_weight"), " takes LABEL=WEIGHT above zero: on a stream, balanced cannot be worked out"
        )
    return {category_key(label.strip()): weight for label, weight in class_weight.items()}
