"""Optional dependencies."""

from importlib import import_module
from typing import Any


def extra(name: str, module: str) -> Any:
    """A module that the extra of this name installs."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        advice = f"install Talweg's {name} extra, with pip install '.[{name}]' in its folder"
        raise ModuleNotFoundError(f"this needs {error.name}: {advice}", name=error.name) from None
