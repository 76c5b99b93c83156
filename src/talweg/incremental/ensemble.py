"""The learners of the mix, side by side in one vector, so that a rule's own lines step them all at once.

Inside a kernel a *pack* holds a number for each lane. For the mix it is a vector, and for any other rule a float.
LLVM will not vectorise a loop this short without tests that cost more than the loop.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from talweg.compiler.intrinsics import load_each, pointer, prefetch, store_each
from talweg.compiler.jit import compiled_as
from talweg.maths.elementary import where
from talweg.maths.methods.adaptive import AdaGrad

#: Each lane's rate, and the factor by which its sums of squares fade at a step.
LANES = ((0.05, 1.0), (0.35, 1.0), (1.3, 1.0), (5.0, 1.0), (0.015, 0.99), (0.15, 0.99), (0.8, 0.99), (3.5, 0.99))
WIDTH = len(LANES)


class AdaGradEnsemble(AdaGrad):
    """AdaGrad in every lane. A rate need not be exact, and exact roots would take a third of the time."""

    name = "auto"

    def stride(self, state: Any, rate: Any, k: float) -> Any:
        """η/√G to within 0.2%: one Newton step from a guess that halves and negates the exponent."""
        guess = _halved_exponent(state[0])
        return (rate * guess) * (1.5 - (0.5 * state[0] * guess) * guess)


class Vector(types.Type):
    def __init__(self, name: str, element: Any) -> None:
        super().__init__(name)
        self.element = element


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(kind.element, WIDTH))


NUMBERS, TRUTHS = Vector("lanes", ir.DoubleType()), Vector("lane_truths", ir.IntType(1))
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


def _spread(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, Vector):
        return value
    one = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.float64), cgutils.int32_t(0))
    return builder.shuffle_vector(one, one, ir.VectorType(cgutils.int32_t, WIDTH)(None))


def _lane_by_lane(function: Any, result: Vector, emit: Any) -> None:
    """Let a function take vectors, with any plain number standing for itself in every lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True)
        return emit(builder, *(_spread(context, builder, *pair) for pair in pairs))

    apply = intrinsic(lambda typing, arguments: (result(arguments), build))
    bodies = (lambda a: apply((a,)), lambda a, b: apply((a, b)), lambda a, b, c: apply((a, b, c)))

    @compiled_as(function)
    def choose(*kinds: Any) -> Any:
        return bodies[len(kinds) - 1] if any(isinstance(kind, Vector) for kind in kinds) else None


@intrinsic
def _halved_exponent(typing: Any, x: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.VectorType(ir.IntType(64), WIDTH)
        half = builder.lshr(builder.bitcast(values[0], bits), bits([1] * WIDTH))
        return builder.bitcast(builder.sub(bits([0x5FE6EB50C7B537A9] * WIDTH), half), _VECTOR)

    return NUMBERS(NUMBERS), build


_lane_by_lane(operator.add, NUMBERS, ir.IRBuilder.fadd)
_lane_by_lane(operator.sub, NUMBERS, ir.IRBuilder.fsub)
_lane_by_lane(operator.mul, NUMBERS, ir.IRBuilder.fmul)
_lane_by_lane(operator.truediv, NUMBERS, ir.IRBuilder.fdiv)
_lane_by_lane(operator.neg, NUMBERS, ir.IRBuilder.fneg)
_lane_by_lane(operator.lt, TRUTHS, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_lane_by_lane(operator.gt, TRUTHS, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_lane_by_lane(where, NUMBERS, ir.IRBuilder.select)


def _mixes(rule: Any) -> bool:
    return rule.instance_class.original is AdaGradEnsemble


@intrinsic
def lane_count(typing: Any, rule: Any) -> Any:
    return types.intp(rule), lambda *_: cgutils.intp_t(WIDTH if _mixes(rule) else 1)


@intrinsic
def load(typing: Any, rule: Any, address: Any, index: Any) -> Any:
    """Pack number `index` behind a pointer."""
    kind, result = (_VECTOR, NUMBERS) if _mixes(rule) else (ir.DoubleType(), types.float64)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.gep(builder.bitcast(values[1], kind.as_pointer()), values[2:]), align=8)

    return result(rule, address, types.intp), build


@intrinsic
def store(typing: Any, address: Any, index: Any, pack: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], builder.gep(builder.bitcast(values[0], values[2].type.as_pointer()), values[1:2]), 8)

    return types.void(address, types.intp, pack), build


@intrinsic
def total(typing: Any, pack: Any) -> Any:
    """The sum over the lanes, in a fixed order."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = [builder.extract_element(values[0], cgutils.int32_t(m)) for m in range(WIDTH * (pack == NUMBERS))]
        while len(parts) > 1:
            parts = list(map(builder.fadd, parts[: len(parts) // 2], parts[len(parts) // 2 :]))
        return (parts or values)[0]

    return types.float64(pack), build


def recall(rule: Any, memory: Any, index: int, fade: Any) -> Any:
    """The rule's state for a pack of coefficients."""
    raise NotImplementedError("only inside a kernel")


def remember(rule: Any, memory: Any, index: int, state: Any) -> None:
    raise NotImplementedError("only inside a kernel")


@compiled_as(recall)
def _recall(rule: Any, memory: Any, index: Any, fade: Any) -> Any:
    if _mixes(rule):
        return lambda rule, memory, index, fade: (load(rule, pointer(memory[0], 0), index) * fade,)
    return lambda rule, memory, index, fade: load_each(memory, index)


@compiled_as(remember)
def _remember(rule: Any, memory: Any, index: Any, state: Any) -> Any:
    if _mixes(rule):
        return lambda rule, memory, index, state: store(pointer(memory[0], 0), index, state[0])
    return lambda rule, memory, index, state: store_each(memory, index, state)


def foresee(memory: Any, index: int) -> None:
    """Prefetch the first of a rule's arrays, if it has any."""
    raise NotImplementedError("only inside a kernel")


@compiled_as(foresee)
def _foresee(memory: Any, index: Any) -> Any:
    return (lambda memory, index: prefetch(memory[0], index)) if len(memory) else (lambda memory, index: None)
