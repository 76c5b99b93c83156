"""The online models as River estimators, for River's pipelines and evaluation."""

from collections.abc import Mapping, Sequence
from typing import Any

from talweg import online
from talweg.extras import extra
from talweg.maths.losses.base import Loss
from talweg.maths.methods.rule import Method

__all__ = ["Classifier", "Regressor"]

base = extra("river", "river.base")


class Classifier(base.Classifier):  # type: ignore[name-defined]
    """`talweg.online.Classifier`, which is kept as `model`."""

    def __init__(
        self,
        loss: str | Loss = "logistic",
        optimizer: str | Method = "auto",
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        interact: str | Sequence[Any] | None = None,
        hash_bits: int | None = None,
        classes: Sequence[Any] | None = None,
    ) -> None:
        options = {name: value for name, value in locals().items() if name != "self"}
        self.__dict__.update(options, model=online.Classifier(**options))

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        self.model.learn_one(x, y, w)

    def predict_proba_one(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        return self.model.predict_proba_one(x)


class Regressor(base.Regressor):  # type: ignore[name-defined]
    """`talweg.online.Regressor`, which is kept as `model`."""

    def __init__(
        self,
        loss: str | Loss = "squared",
        optimizer: str | Method = "auto",
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        interact: str | Sequence[Any] | None = None,
        hash_bits: int | None = None,
        power: float = 1.5,
        quantile: float = 0.5,
        delta: float = 1.0,
    ) -> None:
        options = {name: value for name, value in locals().items() if name != "self"}
        self.__dict__.update(options, model=online.Regressor(**options))

    def learn_one(self, x: Mapping[Any, Any], y: float, w: float = 1.0) -> None:
        self.model.learn_one(x, y, w)

    def predict_one(self, x: Mapping[Any, Any]) -> float:
        return self.model.predict_one(x)
