"""Object files, and loading them into this process with LLVM's linker."""

import ctypes
import os
import pickle
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from llvmlite import binding as llvm

from talweg.compiler.deferred import LazyModule
from talweg.compiler.forks import hold_across_forks

registry = LazyModule("numba.core.registry")
#: Python's `METH_VARARGS`: the function takes a tuple.
TAKES_TUPLE = 1

hold_across_forks(llvm.ffi.lib._lock._lock)


class MachineCode(NamedTuple):
    """One compiled function, with all that it calls but Python and the C library."""

    objects: tuple[bytes, ...]
    symbol: str
    #: The names that the objects use and do not define.
    imports: tuple[str, ...]


class MethodDefinition(ctypes.Structure):
    """Python's `PyMethodDef`."""

    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def keep_forever(value: Any) -> None:
    """Even past the end of the interpreter, when another thread may still be running the code."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


def stands_alone(code: MachineCode) -> bool:
    """Whether this process has all that the code calls, without Numba."""
    return os.name == "posix" and all(hasattr(ctypes.pythonapi, name) for name in code.imports)


def load(code: MachineCode) -> int:
    """Link the code, and return its address."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if not stands_alone(code):
        registry.cpu_target.target_context.refresh()  # which gives LLVM the addresses of Numba's helpers
    # An engine of its own, since functions compiled in different processes may have the same name.
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    keep_forever(engine)
    for content in code.objects:
        engine.add_object_file(llvm.ObjectFileRef.from_data(content))
    engine.finalize_object()
    return engine.get_function_address(code.symbol)


def as_function(address: int, guards: Iterable[Any]) -> Callable[..., Any]:
    """The entry at this address as a built-in function, for arguments that pass these guards."""
    definition = MethodDefinition(b"kernel", address, TAKES_TUPLE, None)
    keep_forever(definition)
    return _new_function(ctypes.addressof(definition), (_raise, *guards), None)


def _raise(pickled: bytes) -> None:
    kind, arguments, *_ = pickle.loads(pickled)
    raise kind(*arguments or ())
