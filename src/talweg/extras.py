"""Optional dependencies."""

from importlib import import_module
from typing import Any

#: What an extra installs, where that is not its own name. Someone who installed a wheel has no folder to name.
PACKAGES = {
    "dask": "'dask[array,dataframe,distributed]'",
    "excel": "python-calamine",
    "plot": "matplotlib",
    "sql": "sqlglot",
}


def extra(name: str, module: str) -> Any:
    """A module that the extra of this name installs."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        advice = f"pip install {PACKAGES.get(name, name)}, or pip install '.[{name}]' in Talweg's folder"
        raise ModuleNotFoundError(f"this needs the {name} extra: {advice}", name=error.name) from None
