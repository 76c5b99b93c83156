"""`talweg.load`: a model file to the kind of model that it holds."""

import os

from talweg.errors import InputError
from talweg.saving import container
from talweg.tables import model_file
from talweg.tables.model import TableModel
from talweg.wording import quoted


def load(path: str | os.PathLike[str]) -> TableModel:
    """Read a model that `save` or a command wrote. Nothing in the file is executed."""
    saved = container.read(path)
    if saved.kind == model_file.KIND:
        return TableModel(*model_file.read_model(saved))
    raise InputError(f"{saved.name} is damaged: it holds a model of the unknown kind {quoted(saved.kind)}")
