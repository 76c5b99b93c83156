"""The base learners of the default method, side by side in one SIMD vector, so that a rule's formulas step them all.

Inside a kernel a *pack* holds a number for each base learner. For the ensemble it is a vector, and for any other rule
a float. LLVM will not vectorise a loop this short without tests that cost more than the loop.
"""

import operator
from functools import cache
from typing import Any

from talweg.compiler.deferred import cgutils, extending, ir, types
from talweg.compiler.intrinsics import load_each, pointer, prefetch_far, store_each
from talweg.compiler.jit import compiled_as, intrinsic
from talweg.maths.elementary import sqrt, where
from talweg.maths.methods.adaptive import AdaGrad

#: Each base learner's rate, and the factor by which its sums of squares decay at a step. Four converge and four track
#: drift. Each four span two decades of rates, so that one of them is near the best for a problem of unit size.
BASE_LEARNERS = (
    *((rate, 1.0) for rate in (0.05, 0.35, 1.3, 5.0)),
    *((rate, 0.99) for rate in (0.015, 0.15, 0.8, 3.5)),
)
WIDTH = len(BASE_LEARNERS)
#: Less half the bits of a float x, this gives the bits of a number within 4% of 1/√x.
INVERSE_ROOT_BITS = 0x5FE6EB50C7B537A9
#: NumPy promises only that floats are aligned, and not vectors of them.
ALIGNMENT = 8


class AdaGradEnsemble(AdaGrad):
    """AdaGrad in every base learner. A rate need not be exact, and exact roots would take a third of the time."""

    name = "auto"

    def stride(self, state: Any, rate: Any, k: float) -> Any:
        """η/√G to within 0.2%: one Newton step from a guess that halves and negates the exponent."""
        guess = _rough_inverse_root(state[0])
        return (0.5 * rate * guess) * (3.0 - (state[0] * guess) * guess)


def _vector() -> Any:
    return ir.VectorType(ir.DoubleType(), WIDTH)


@cache
def _packs() -> dict[type, Any]:
    """Numba's types for LLVM vectors of floats and of booleans, with an element for each base learner."""

    class SimdVector(types.Type):  # type: ignore[name-defined]
        def __init__(self, name: str, element: Any) -> None:
            super().__init__(name)
            self.element = element

    @extending.register_model(SimdVector)
    class Model(extending.models.PrimitiveModel):  # type: ignore[name-defined]
        def __init__(self, manager: Any, kind: SimdVector) -> None:
            super().__init__(manager, kind, ir.VectorType(kind.element, WIDTH))

    return {float: SimdVector("float_pack", ir.DoubleType()), bool: SimdVector("boolean_pack", ir.IntType(1))}


def _broadcast(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind in _packs().values():
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_vector()(None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, WIDTH)(None))


def _elementwise(function: Any, result: type, emit: Any) -> None:
    """Let a function of up to three arguments take vectors, and broadcast any plain number among them."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True)
        return emit(builder, *(_broadcast(context, builder, kind, value) for kind, value in pairs))

    apply = intrinsic(lambda typing, arguments: (_packs()[result](arguments), build))
    bodies = {1: lambda a: apply((a,)), 2: lambda a, b: apply((a, b)), 3: lambda a, b, c: apply((a, b, c))}

    @compiled_as(function)
    def choose(*kinds: Any) -> Any:
        return bodies[len(kinds)] if any(kind in _packs().values() for kind in kinds) else None


def _square_root(builder: Any, x: Any) -> Any:
    kind = ir.FunctionType(_vector(), [_vector()])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f64"), [x])


_elementwise(operator.add, float, lambda builder, *values: builder.fadd(*values))
_elementwise(operator.sub, float, lambda builder, *values: builder.fsub(*values))
_elementwise(operator.mul, float, lambda builder, *values: builder.fmul(*values))
_elementwise(operator.truediv, float, lambda builder, *values: builder.fdiv(*values))
_elementwise(operator.neg, float, lambda builder, *values: builder.fneg(*values))
_elementwise(operator.lt, bool, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_elementwise(operator.gt, bool, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_elementwise(where, float, lambda builder, *values: builder.select(*values))
_elementwise(sqrt, float, _square_root)


@intrinsic
def _rough_inverse_root(typing: Any, x: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.VectorType(ir.IntType(64), WIDTH)
        half = builder.lshr(builder.bitcast(values[0], bits), bits([1] * WIDTH))
        return builder.bitcast(builder.sub(bits([INVERSE_ROOT_BITS] * WIDTH), half), _vector())

    return _packs()[float](_packs()[float]), build


def _is_ensemble(rule: Any) -> bool:
    return rule.instance_class.original is AdaGradEnsemble


@intrinsic
def learner_count(typing: Any, rule: Any) -> Any:
    """The number of base learners, as a constant."""
    return types.intp(rule), lambda *_: cgutils.intp_t(WIDTH if _is_ensemble(rule) else 1)


@intrinsic
def load(typing: Any, rule: Any, address: Any, index: Any) -> Any:
    """Pack number `index` behind a pointer."""
    kind, result = (_vector(), _packs()[float]) if _is_ensemble(rule) else (ir.DoubleType(), types.float64)
    return result(rule, address, types.intp), lambda context, builder, _, values: _load(builder, kind, *values[1:])


@intrinsic
def load_vector(typing: Any, address: Any, index: Any) -> Any:
    """Vector number `index` behind a pointer, whatever the rule."""
    return _packs()[float](address, types.intp), lambda context, builder, _, values: _load(builder, _vector(), *values)


def _load(builder: Any, kind: Any, start: Any, offset: Any) -> Any:
    return builder.load(builder.gep(builder.bitcast(start, kind.as_pointer()), [offset]), align=ALIGNMENT)


@intrinsic
def store(typing: Any, address: Any, index: Any, pack: Any) -> Any:
    """Write pack number `index` behind a pointer."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start, offset, value = values
        builder.store(value, builder.gep(builder.bitcast(start, value.type.as_pointer()), [offset]), align=ALIGNMENT)

    return types.void(address, types.intp, pack), build


@intrinsic
def total(typing: Any, pack: Any) -> Any:
    """The sum over the base learners, pairwise and in a fixed order."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if pack != _packs()[float]:
            return values[0]
        terms = values[0]
        while (half := terms.type.count // 2) >= 1:  # as vectors, or the compiler would make one long chain of them
            kind = ir.VectorType(cgutils.int32_t, half)
            halves = (builder.shuffle_vector(terms, terms, kind(list(range(at, at + half)))) for at in (0, half))
            terms = builder.fadd(*halves)
        return builder.extract_element(terms, cgutils.int32_t(0))

    return types.float64(pack), build


def load_state(rule: Any, rule_state: Any, index: int, forgetting: Any) -> Any:
    """The rule's state for a pack of coefficients. The ensemble's decays as it is read."""
    raise NotImplementedError("only inside a kernel")


@compiled_as(load_state)
def _load_state(rule: Any, rule_state: Any, index: Any, forgetting: Any) -> Any:
    if _is_ensemble(rule):
        return lambda rule, rule_state, index, forgetting: (load(rule, pointer(rule_state[0], 0), index) * forgetting,)
    return lambda rule, rule_state, index, forgetting: load_each(rule_state, index)


def store_state(rule: Any, rule_state: Any, index: int, state: Any) -> None:
    """Write the rule's state for a pack of coefficients."""
    raise NotImplementedError("only inside a kernel")


@compiled_as(store_state)
def _store_state(rule: Any, rule_state: Any, index: Any, state: Any) -> Any:
    if _is_ensemble(rule):
        return lambda rule, rule_state, index, state: store(pointer(rule_state[0], 0), index, state[0])
    return lambda rule, rule_state, index, state: store_each(rule_state, index, state)


def prefetch_state(rule_state: Any, index: int) -> None:
    """Prefetch from the first of a rule's arrays, if it has any."""
    raise NotImplementedError("only inside a kernel")


@compiled_as(prefetch_state)
def _prefetch_state(rule_state: Any, index: Any) -> Any:
    if len(rule_state):
        return lambda rule_state, index: prefetch_far(rule_state[0], index)
    return lambda rule_state, index: None
