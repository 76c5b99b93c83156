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
    """Read a model that `save` or a command wrote, in this version or any earlier one. Nothing in it is executed.

    Parameters
    ----------
    path : str or path
        The model file.

    Returns
    -------
    object
        The model of a fit, the model of a stream, or a classifier or regressor of `talweg.online`.

    Raises
    ------
    InputError
        If the file is missing, damaged, not a model, or needs a newer version of Talweg.
    """
    file = container.read(path)
    if file.kind == model_file.KIND:
        return model_file.read_model(file, TableModel)
    if file.kind == stream.KIND:
        return stream.read_model(file, SavedStream)
    if file.kind == online.KIND:
        return online.read_model(file)
    with container.damage_reported(file.name):
        raise container.UnknownNameError(f"the kind of model {quoted(file.kind)} is not known")


def load_for_tables(path: str) -> Predictor:
    """As `load`, for the commands, which need a model that reads tables."""
    model = load(path)
    if isinstance(model, online.OnlineModel):
        raise InputError(f"{path} was saved by talweg.online, which has no columns to read: use talweg.load in Python")
    return model
