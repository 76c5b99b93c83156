"""Numba at work: from a Python function to `MachineCode`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import binding as llvm

from talweg.compiler import entry
from talweg.compiler.deferred import LazyModule, numba, register_all, with_numba
from talweg.compiler.forks import hold_across_forks
from talweg.compiler.machine_code import MachineCode, keep_forever

compiler_lock = LazyModule("numba.core.compiler_lock")

#: Numba's C wrapper calls these two helpers of its own to report an error. With them, a callback loads without Numba.
GIL_HELPERS = """
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
define void @numba_gil_ensure(ptr %place) {
  %state = call i32 @PyGILState_Ensure()
  store i32 %state, ptr %place
  ret void
}
define void @numba_gil_release(ptr %place) {
  %state = load i32, ptr %place
  call void @PyGILState_Release(i32 %state)
  ret void
}
"""


class Compiled(NamedTuple):
    code: MachineCode
    #: False if it holds the address of a large global array, which is good in this process only.
    movable: bool


with_numba(lambda: hold_across_forks(compiler_lock.global_compiler_lock._lock))


def compile_kernel(dispatcher: Any, arguments: tuple[Any, ...]) -> Compiled:
    """The function for arguments like these, behind an entry that Python can call."""
    register_all()
    with compiler_lock.global_compiler_lock:
        signature = tuple(numba.int64 if type(each) is int else numba.typeof(each) for each in arguments)
        dispatcher.compile(signature)
        result = dispatcher.overloads[signature]
        return _packed(result.library, str(entry.EntryWriter(result).write()), entry.NAME)


def compile_callback(function: Callable[..., Any], signature: Any, options: dict[str, Any]) -> Compiled:
    """The function as C would call it."""
    register_all()
    with compiler_lock.global_compiler_lock:
        result = numba.cfunc(signature, **options)(function)
        keep_forever(result)
        return _packed(result._library, GIL_HELPERS, result.native_name)


def _packed(library: Any, addition: str, symbol: str) -> Compiled:
    """Numba's object file, and a second one made from this text in LLVM's language."""
    module, added = library._final_module, llvm.parse_assembly(addition)
    added.triple, added.data_layout = module.triple, module.data_layout
    added.verify()
    supplied = {each.name for each in added.functions if not each.is_declaration}
    objects = library._get_compiled_object(), library.codegen._tm.emit_object(added)
    declared = (each.name for each in (*module.functions, *module.global_variables) if each.is_declaration)
    imports = tuple(name for name in declared if not name.startswith("llvm.") and name not in supplied)
    return Compiled(MachineCode(objects, symbol, imports), not library.has_dynamic_globals)
