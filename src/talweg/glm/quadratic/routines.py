"""SciPy's BLAS and LAPACK routines, without the rest of `scipy.linalg`, whose import takes longer than a small fit."""

import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from typing import Any

import scipy


def _routines(library: str) -> Any:
    """The extension module that `scipy.linalg.<library>` exports. If SciPy has moved it, that module itself."""
    name = f"scipy.linalg._f{library}"
    spec = PathFinder.find_spec(name, [os.path.join(folder, "linalg") for folder in scipy.__path__])
    if "scipy.linalg" in sys.modules or spec is None or spec.loader is None:
        return import_module(f"scipy.linalg.{library}")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    sys.modules.pop(name, None)  # so that a later import of the package binds it as usual
    return module


blas, lapack = _routines("blas"), _routines("lapack")
