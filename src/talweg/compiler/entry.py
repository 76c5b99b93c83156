"""The function through which Python calls a kernel, written in LLVM's language.

Numba's own needs Numba at run time. This one needs only Python's C interface and the public layout of an array.
It is `entry(context, arguments)`, where `context` holds a function that raises a kernel's error, and then the
`arguments.guards`. It returns NotImplemented for arguments of other types than those that it was compiled for.
"""

from itertools import count
from typing import Any

from talweg.compiler.deferred import cgutils, ir, types

NAME = "talweg_entry"
#: NumPy's flags of an array.
C_ORDER, F_ORDER, WRITEABLE = 0x1, 0x2, 0x400
#: Python's `Py_EQ`.
EQUAL = 2


class EntryWriter:
    """Writes the entry of one compiled function into `module`."""

    def __init__(self, compiled: Any) -> None:
        self.compiled, self.context = compiled, compiled.target_context
        self.module = self.context.create_module(NAME)
        self.object, self.size, self.int = cgutils.voidptr_t, cgutils.intp_t, cgutils.int32_t
        self.function = ir.Function(self.module, ir.FunctionType(self.object, [self.object] * 2), NAME)
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self.guard_places = count(1)

    def write(self) -> Any:
        builder, signature = self.builder, self.compiled.signature
        values = self._items(signature.args, self.function.args[1])
        with builder.if_then(cgutils.is_not_null(builder, self._api("PyErr_Occurred", self.object))):
            builder.ret(self.object(None))
        callee = self.context.declare_function(self.module, self.compiled.fndesc)
        thread = self._api("PyEval_SaveThread", self.object)
        status, result = self.context.call_conv.call_function(
            builder, callee, signature.return_type, signature.args, values
        )
        self._api("PyEval_RestoreThread", ir.VoidType(), thread)
        with builder.if_then(status.is_error):
            builder.ret(self._raise(status))
        builder.ret(self._box(signature.return_type, result))
        return self.module

    def _api(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [each.type for each in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.module, kind, name), arguments)

    def _item(self, items: Any, place: int) -> Any:
        return self._api("PyTuple_GetItem", self.object, items, self.size(place))

    def _constant(self, name: str) -> Any:
        """A new reference to one of Python's singletons."""
        symbol = self.module.globals.get(name) or ir.GlobalVariable(self.module, ir.IntType(8), name)
        self._api("Py_IncRef", ir.VoidType(), symbol)
        return symbol

    def _require(self, found: Any, wanted: Any) -> None:
        with self.builder.if_then(self.builder.icmp_unsigned("!=", found, wanted)):
            self.builder.ret(self._constant("_Py_NotImplementedStruct"))

    def _fields(self, value: Any, offset: int, *kinds: Any) -> list[Any]:
        """The fields of a C structure that starts so many bytes into an object."""
        start = self.builder.gep(value, [self.size(offset)])
        fields = self.builder.load(self.builder.bitcast(start, ir.LiteralStructType(kinds).as_pointer()))
        return [self.builder.extract_value(fields, k) for k in range(len(kinds))]

    def _items(self, kinds: Any, value: Any) -> list[Any]:
        self._require(self._api("PyTuple_Size", self.size, value), self.size(len(kinds)))
        return [self._unbox(kind, self._item(value, k)) for k, kind in enumerate(kinds)]

    def _guard(self) -> Any:
        return self._item(self.function.args[0], next(self.guard_places))

    def _unbox(self, kind: Any, value: Any) -> Any:
        [its_class] = self._fields(value, object.__basicsize__ - tuple.__itemsize__, self.object)  # it ends the header
        self._require(its_class, self._guard())
        if isinstance(kind, types.Array):
            return self._array(kind, value)
        if isinstance(kind, types.BaseTuple):
            return self.context.make_tuple(self.builder, kind, self._items(kind.types, value))
        if kind == types.none:
            return self.context.get_dummy_value()
        wanted = self.context.get_value_type(kind)
        if isinstance(kind, types.Float):
            return self.builder.fptrunc(self._api("PyFloat_AsDouble", ir.DoubleType(), value), wanted)
        if isinstance(kind, types.Boolean):
            return self.builder.trunc(self._api("PyObject_IsTrue", self.int, value), wanted)
        reader = "PyLong_AsLongLong" if kind.signed else "PyLong_AsUnsignedLongLongMask"
        return self.builder.trunc(self._api(reader, ir.IntType(64), value), wanted)

    def _array(self, kind: Any, value: Any) -> Any:
        builder, sizes = self.builder, self.size.as_pointer()
        layout = self.object, self.int, sizes, sizes, self.object, self.object, self.int
        data, ndim, shape, strides, _, dtype, flags = self._fields(value, object.__basicsize__, *layout)
        self._require(ndim, self.int(kind.ndim))
        tested = WRITEABLE | C_ORDER | F_ORDER * (kind.layout != "C")
        wanted = WRITEABLE * kind.mutable | {"C": C_ORDER, "F": F_ORDER, "A": 0}[kind.layout]
        self._require(builder.and_(flags, self.int(tested)), self.int(wanted))
        same = self._api("PyObject_RichCompareBool", self.int, dtype, self._guard(), self.int(EQUAL))
        self._require(same, self.int(1))

        def each_axis(numbers: Any) -> list[Any]:
            return [builder.load(builder.gep(numbers, [self.size(axis)])) for axis in range(kind.ndim)]

        array = self.context.make_array(kind)(self.context, builder)
        self.context.populate_array(
            array,
            data=builder.bitcast(data, array.data.type),
            shape=each_axis(shape),
            strides=each_axis(strides),
            itemsize=self.context.get_abi_sizeof(self.context.get_data_type(kind.dtype)),
            meminfo=None,
        )
        return array._getvalue()

    def _box(self, kind: Any, value: Any) -> Any:
        if kind == types.none:
            return self._constant("_Py_NoneStruct")
        if isinstance(kind, types.BaseTuple):
            result = self._api("PyTuple_New", self.object, self.size(len(kind)))
            with self.builder.if_then(cgutils.is_not_null(self.builder, result)):
                for k, each in enumerate(kind):
                    item = self._box(each, self.builder.extract_value(value, k))
                    self._api("PyTuple_SetItem", self.int, result, self.size(k), item)
            return result
        if isinstance(kind, types.Float):
            return self._api("PyFloat_FromDouble", self.object, self.builder.fpext(value, ir.DoubleType()))
        if isinstance(kind, types.Boolean):
            return self._api("PyBool_FromLong", self.object, self.builder.zext(value, ir.IntType(types.long_.bitwidth)))
        if isinstance(kind, types.Integer) and kind.signed:
            return self._api("PyLong_FromLongLong", self.object, self.builder.sext(value, ir.IntType(64)))
        if isinstance(kind, types.Integer):
            return self._api("PyLong_FromUnsignedLongLong", self.object, self.builder.zext(value, ir.IntType(64)))
        raise TypeError(f"a kernel returns real numbers, None and tuples of them, not {kind}")

    def _raise(self, status: Any) -> Any:
        """Pass the pickle that Numba makes of a `raise` statement to the context's function."""
        builder = self.builder
        with builder.if_then(builder.not_(status.is_user_exc)):
            builder.ret(self.object(None))
        error = builder.load(status.excinfoptr)
        start, length = builder.extract_value(error, 0), builder.sext(builder.extract_value(error, 1), self.size)
        pickled = self._api("PyBytes_FromStringAndSize", self.object, start, length)
        self._api("PyObject_CallOneArg", self.object, self._item(self.function.args[0], 0), pickled)
        self._api("Py_DecRef", ir.VoidType(), pickled)
        return self.object(None)
