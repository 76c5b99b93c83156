"""`talweg.load`: a model file to the kind of model that it holds."""

import os
from typing import Any

from talweg.errors import InputError
from talweg.online import models as online
from talweg.saving import container
from talweg.tabular.model import model_file
from talweg.tabular.model.predicting import Predictor
from talweg.tabular.model.table_model import TableModel
from talweg.tabular.stream import model as stream
from talweg.tabular.stream.predicting import SavedStream
from talweg.wording import quoted


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or a command wrote. Nothing in the file is executed."""
    saved = container.read(path)
    if saved.kind == model_file.KIND:
        return TableModel(*model_file.read_model(saved))
    if saved.kind == stream.KIND:
        return stream.read_model(saved, SavedStream)
    if saved.kind == online.KIND:
        return online.read_model(saved)
    raise InputError(f"{saved.name} is damaged: it holds a model of the unknown kind {quoted(saved.kind)}")


def load_for_tables(path: str) -> Predictor:
    model = load(path)
    if isinstance(model, online.OnlineModel):
        raise InputError(f"{path} was saved by talweg.online, which has no columns to read: use talweg.load in Python")
    return model
