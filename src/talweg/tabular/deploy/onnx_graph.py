"""A model as an ONNX graph of standard operators, in which every number is a double."""

import re
from collections.abc import Sequence
from functools import reduce
from itertools import count
from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.extras import extra
from talweg.tabular.deploy.formula import Node, in_order
from talweg.tabular.deploy.outputs import output_formulas
from talweg.tabular.deploy.portable_reading import BLANKS, PortableReading, glob_as_regex
from talweg.tabular.deploy.scorecard import Scorecard
from talweg.version import __version__
from talweg.wording import quoted

onnx = extra("onnx", "onnx")
helper, DOUBLE, INT64 = onnx.helper, onnx.TensorProto.DOUBLE, onnx.TensorProto.INT64
STRING, BOOL = onnx.TensorProto.STRING, onnx.TensorProto.BOOL

#: The first versions that can split, join and match text, and the format that goes with them.
OPSETS = {"": 20, "ai.onnx.ml": 4}
IR_VERSION = 9
#: The operations that are one operator. Those with more than two operands take them in turn.
OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "greatest": "Max",
    "absolute": "Abs",
    "floor": "Floor",
    "log": "Log",
    "exp": "Exp",
    "less": "Less",
    "equal": "Equal",
    "both": "And",
    "either": "Or",
    "negation": "Not",
    "is_missing": "IsNaN",
}
#: A code point that Unicode keeps out of text. It marks the end of a cell for a split.
END = "\uffff"
#: Spaces that are trimmed together, since a column of fixed width has many.
RUN_OF_SPACES = " " * 8
#: Numbers that are longer, or have a longer exponent, may be beyond a runtime's conversion. No category is one.
UNWIELDY_NUMBER = r"(?s).*[eE][-+]?0*[1-9][0-9]{2,}|.{200,}"


def onnx_bytes(card: Scorecard) -> bytes:
    """The file for a model."""
    reading = PortableReading(card)
    outputs = output_formulas(reading)
    for name in reading.inputs:
        if name in outputs or not name:
            why = "an output has the same name" if name else "an input needs a name"
            raise InputError(f"column {quoted(name)} cannot be exported to ONNX, where {why}", column=name)
    prefix = "v"
    while any(re.fullmatch(rf"{prefix}\d+", name) for name in reading.inputs):
        prefix += "v"
    graph = Graph(prefix)
    graph.read(reading.inputs)
    for node in in_order(outputs.values()):
        graph.write(node)
    for name, node in outputs.items():
        graph.nodes.append(helper.make_node("Identity", [graph.names[node]], [name]))
    labels = helper.np_dtype_to_tensor_dtype(_tensor(card.target.labels).dtype)
    whole = helper.make_graph(
        graph.nodes,
        "talweg",
        [_declared(name, STRING if node.op == "text" else DOUBLE) for name, node in reading.inputs.items()],
        [_declared(name, labels if node.op == "label" else DOUBLE) for name, node in outputs.items()],
        graph.constants,
    )
    opsets = [helper.make_opsetid(*each) for each in OPSETS.items()]
    model = helper.make_model(
        whole, opset_imports=opsets, ir_version=IR_VERSION, producer_name="talweg", producer_version=__version__
    )
    return model.SerializeToString()


class Graph:
    """Collects operators. Each operation is in `OPERATORS`, or is the method of its name after an underscore."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.names: dict[Node, str] = {}
        self._fresh = (f"{prefix}{number}" for number in count())
        self._known: dict[str, str] = {}
        #: A zero for each row, which gives the rows to a result that no column enters.
        self._zeros = ""

    def op(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> str:
        """Add an operator, and return its first output. An input that is not a name is a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        results = [next(self._fresh) for _ in range(outputs)]
        self.nodes.append(helper.make_node(operator, names, results, **attributes))
        return results[0]

    def constant(self, value: Any) -> str:
        """The name of a tensor that holds this. Equal ones are stored once."""
        array = _tensor(value)
        key = repr(array.tolist())
        if key not in self._known:
            self._known[key] = next(self._fresh)
            self.constants.append(onnx.numpy_helper.from_array(array, self._known[key]))
        return self._known[key]

    def read(self, inputs: dict[str, Node]) -> None:
        """Take in the columns. Those of text are trimmed together."""
        texts = [name for name, node in inputs.items() if node.op == "text"]
        self.names |= {node: name for name, node in inputs.items()}
        zero = onnx.numpy_helper.from_array(np.zeros(1))
        self._zeros = self.op("ConstantOfShape", self.op("Shape", next(iter(inputs))), value=zero)
        if texts:
            trimmed = self._trimmed(self.op("Concat", *(self.op("Unsqueeze", name, [1]) for name in texts), axis=1))
            # Text is gathered along the last axis alone, since ONNX Runtime copies only the first cell of a slice.
            self.names |= {inputs[name]: self.op("Gather", trimmed, place, axis=1) for place, name in enumerate(texts)}

    def _trimmed(self, text: str) -> str:
        """No operator trims, so a loop takes blanks off the ends. It does not run if no cell has any."""

        def is_padded(text: str) -> str:
            padded = self._matches(text, f"(?s)[{BLANKS}][^{END}]*|[^{END}]*[{BLANKS}]")
            number = self.op("ReduceSum", self.op("Cast", padded, to=DOUBLE), keepdims=0)
            return self.op("Less", 0.0, number)

        padded, outer, self.nodes = is_padded(text), self.nodes, []
        turn, go_on, before = (next(self._fresh) for _ in range(3))
        after, end = before, self.constant(END)
        for blank in (RUN_OF_SPACES, *BLANKS):
            rest = self.op("StringSplit", self.op("StringConcat", end, after), delimiter=END + blank, outputs=2)
            after = self.op("Where", self._matches(after, f"(?s){blank}.*"), self.op("Gather", rest, -1, axis=2), after)
            rest = self.op("StringSplit", self.op("StringConcat", after, end), delimiter=blank + END, outputs=2)
            after = self.op("Where", self._matches(after, f"(?s).*{blank}"), self.op("Gather", rest, 0, axis=2), after)
        again = is_padded(after)
        body = helper.make_graph(
            self.nodes,
            "trim",
            [_declared(turn, INT64, ()), _declared(go_on, BOOL, ()), _declared(before, STRING, ("rows", "columns"))],
            [_declared(again, BOOL, ()), _declared(after, STRING, ("rows", "columns"))],
        )
        self.nodes = outer
        return self.op("Loop", "", padded, text, body=body)

    def _matches(self, text: str, pattern: str) -> str:
        return self.op("RegexFullMatch", text, pattern=pattern)

    def write(self, node: Node) -> None:
        """Add an operation, whose operands have been written."""
        if node in self.names:
            return
        args = [self.names[each] for each in node.args]
        if node.op == "add" and all(each.op == "constant" for each in node.args):
            args.append(self._zeros)
        if node.op not in OPERATORS:
            self.names[node] = getattr(self, f"_{node.op}")(*args, data=node.data)
        elif len(args) == 1:
            self.names[node] = self.op(OPERATORS[node.op], *args)
        else:
            self.names[node] = reduce(lambda a, b: self.op(OPERATORS[node.op], a, b), args)

    def _constant(self, data: Any) -> str:
        return self.constant(data if isinstance(data, str) else float(data))

    def _where(self, condition: str, then: str, otherwise: str, data: None) -> str:
        return self.op("Where", condition, then, otherwise)

    def _filled(self, number: str, fill: str, data: None) -> str:
        return self.op("Where", self.op("IsNaN", number), fill, number)

    def _take(self, place: str, data: np.ndarray) -> str:
        return self.op("Gather", data.astype(float), self.op("Cast", place, to=INT64))

    def _label(self, place: str, data: Sequence[Any]) -> str:
        return self.op("Gather", data, self.op("Cast", self.op("Add", place, self._zeros), to=INT64))

    def _refusal(self, wrong: str, data: str) -> str:
        """A place beyond a table is an error, and a runtime's message gives the name of the operator."""
        return self.op("Gather", [0.0], self.op("Cast", wrong, to=INT64), name=f"{data} ({next(self._fresh)})")

    def _place(self, wanted: str, *others: str, data: None) -> str:
        found = self.constant(0.0)
        for place in reversed(range(len(others))):
            found = self.op("Where", self.op("Equal", wanted, others[place]), float(place), found)
        return found

    def _steps(self, number: str, data: np.ndarray) -> str:
        """A binary search, which finds one bit of the count at a time."""
        bits = len(data).bit_length()
        edges = np.pad(data, (1, 2**bits - len(data)), constant_values=np.inf)
        below = self.constant(0)
        for bit in reversed(range(bits)):
            more = self.op("Add", below, 2**bit)
            below = self.op("Where", self.op("Less", self.op("Gather", edges, more), number), more, below)
        return self.op("Where", self.op("IsNaN", number), len(data) + 1.0, self.op("Cast", below, to=DOUBLE))

    def _lookup(self, text: str, data: tuple[dict[str, int], float]) -> str:
        values, default = data
        if not values:
            return self.op("Add", self._zeros, float(default))
        keys: dict[str, Any] = {"keys_strings": list(values), "values_int64s": list(range(len(values)))}
        place = self.op("LabelEncoder", text, domain="ai.onnx.ml", default_int64=-1, **keys)
        return self.op("Gather", np.array([*values.values(), default], float), place)

    def _like(self, text: str, data: str) -> str:
        return self._matches(text, glob_as_regex(data))

    def _spelled(self, text: str, data: str) -> str:
        is_number = self.op("And", self._matches(text, data), self.op("Not", self._matches(text, UNWIELDY_NUMBER)))
        return self.op("Cast", self.op("Where", is_number, text, self.constant("NaN")), to=DOUBLE)

    def _digits(self, text: str, data: tuple[int, int]) -> str:
        """No operator takes part of a text, so each bit of each digit is matched."""
        start, length = data
        found = self._zeros
        for place in range(start, start + length):
            for bit in (1, 2, 4, 8):
                digits = f"[{''.join(str(digit) for digit in range(10) if digit & bit)}]"
                pattern = f".{{{place}}}{digits}.*" if place >= 0 else f".*{digits}.{{{-place - 1}}}"
                worth = bit * 10.0 ** (start + length - 1 - place)
                found = self.op("Add", found, self.op("Where", self._matches(text, pattern), worth, 0.0))
        return found


def _tensor(value: Any) -> np.ndarray:
    array = np.asarray(value)
    return np.array(value, object) if array.dtype.kind == "U" else array


def _declared(name: str, kind: int, shape: Sequence[str] = ("rows",)) -> Any:
    return helper.make_tensor_value_info(name, kind, shape)
