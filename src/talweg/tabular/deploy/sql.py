"""A model as one SELECT statement.

A value that is needed twice becomes a column of an earlier step of the statement, so that it is worked out once.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, reduce
from typing import Any

import numpy as np

from talweg.errors import InputError, Option
from talweg.extras import extra
from talweg.io.cells import NUMBER
from talweg.tabular.deploy.formula import Node, in_order
from talweg.tabular.deploy.outputs import output_formulas
from talweg.tabular.deploy.portable_reading import PortableReading, glob_as_regex
from talweg.tabular.deploy.scorecard import Scorecard
from talweg.tabular.deploy.sql_dialects import DIALECTS, TEMPLATES
from talweg.wording import quoted

sqlglot = extra("sql", "sqlglot")
exp = sqlglot.exp

#: Branches of one CASE. A longer table becomes a tree of them, which is quick to search, and so shallow that the
#: stack of SQLite's parser holds it.
FAN_OUT = 24
#: The operations whose SQL has the first operand more than once.
REPEATING = {"take", "steps", "lookup", "spelled", "exp", "digits"}
#: A decimal that is further than this from its float, in units in the last place, is near a tie, where SQLite may
#: round it the other way.
MAX_ROUNDING = 0.4
#: Characters of a column's name that go into the names of the values that are made from it.
MAX_STEM = 24


def sql_text(card: Scorecard, dialect: str, table: str, keep: Sequence[str]) -> str:
    """The statement for a model. The parameters are those of `TableModel.export`."""
    outputs = output_formulas(PortableReading(card, has_booleans=dialect != "sqlite"))
    if clash := outputs.keys() & set(keep):
        raise InputError(Option("keep"), f": the output already has a column named {quoted(min(clash))}")
    outputs = {name: Node("column", data=(name,)) for name in keep} | outputs
    select = Statement(card, dialect, outputs).select(table)
    return select.sql(dialect, pretty=True, copy=False, max_text_width=116) + "\n"


class Statement:
    """Writes formulas in one dialect. Each operation is a template, or the method of its name after an underscore."""

    def __init__(self, card: Scorecard, dialect: str, outputs: dict[str, Node]) -> None:
        self.dialect, self.outputs = dialect, outputs
        self.facts = DIALECTS[dialect]
        self.templates = TEMPLATES | self.facts.templates
        self.card = card
        self.nodes = in_order(outputs.values())
        #: For each value that is a column of some step, its name.
        self.names = self._named()

    def _named(self) -> dict[Node, str]:
        uses = Counter(self.outputs.values()) + Counter(arg for node in self.nodes for arg in node.args)
        for node in self.nodes:
            # A table that is read through a search, which nothing else needs, is written into that search.
            if node.op in REPEATING and not (node.op == "take" and node.args[0].op in ("steps", "lookup")):
                uses[node.args[0]] += 1
        stems: dict[Node, set[str]] = {}
        names: dict[Node, str] = {}
        for node in self.nodes:
            is_input = not node.args and node.op != "constant"
            found = {node.data[0]} if is_input else set().union(*(stems[arg] for arg in node.args))
            stems[node] = found if len(found) < 2 else {"", " "}
            if is_input or (node.args and uses[node] > 1):
                stem = re.sub("[^a-z0-9]+", "_", min(stems[node], default="").lower())[:MAX_STEM].strip("_0123456789")
                names[node] = f"{stem or 'value'}_{len(names) + 1}"
        return names

    def select(self, table: str) -> Any:
        """The whole statement."""
        step: dict[Node, int] = {}  # the step after which a value can be had
        needs: dict[Node, set[Node]] = {}  # the named values that its SQL mentions
        for node in self.nodes:
            needs[node] = set().union(*({arg} if arg in self.names else needs[arg] for arg in node.args))
            step[node] = max((step[arg] for arg in node.args), default=0) + (node in self.names)
        outputs = self.outputs.values()
        wanted = set().union(*({node} if node in self.names else needs[node] for node in outputs))
        columns = [exp.alias_(self.value(node), self._identifier(name)) for name, node in self.outputs.items()]
        prefix = "stage" if table.lower().startswith("step_") else "step"
        last = max(step[node] for node in outputs)
        whole, steps = self._select(columns, exp.table_(f"{prefix}_{last}")), []
        for number in range(last, 0, -1):
            own = [node for node in self.names if node in wanted]
            columns = [
                exp.alias_(self._written(node), self.names[node], copy=False)
                if step[node] == number
                else self.value(node)
                for node in own
            ]
            source = exp.table_(f"{prefix}_{number - 1}") if number > 1 else self._table(table)
            steps.append((f"{prefix}_{number}", self._fenced(self._select(columns, source))))
            wanted = set().union(*(needs[node] if step[node] == number else {node} for node in own))
        for name, query in reversed(steps):
            whole = whole.with_(name, query, copy=False)
        return whole if steps else whole.from_(self._table(table), copy=False)

    def _select(self, columns: list[Any], source: Any) -> Any:
        if len(columns) > self.facts.max_columns:
            raise InputError(
                f"this model cannot be exported to {self.dialect}, where a query has at most "
                f"{self.facts.max_columns:,} columns: it needs {len(columns):,}. DuckDB and ONNX have no such limit"
            )
        return exp.Select(expressions=columns).from_(source, copy=False)

    def _fenced(self, select: Any) -> Any:
        """An offset stops a planner from pasting a step's expressions into each place that uses them."""
        if self.dialect == "sqlite":
            select = select.limit(-1, copy=False)
        return select if self.dialect == "duckdb" else select.offset(0, copy=False)

    def _table(self, table: str) -> Any:
        parts = table.split(".")
        if len(parts) > 3 or not all(parts):
            raise InputError(Option("table"), f" takes a name such as policies or sales.policies, not {quoted(table)}")
        return exp.table_(*map(self._identifier, reversed(parts)), alias="source")

    def _identifier(self, name: str) -> Any:
        return exp.to_identifier(_checked(name), quoted=True)

    def value(self, node: Node) -> Any:
        """A node's name, or else its expression."""
        return exp.column(self.names[node]) if node in self.names else self._written(node)

    def _written(self, node: Node) -> Any:
        if hasattr(self, f"_{node.op}"):
            return getattr(self, f"_{node.op}")(node)
        return self._fill(node.op, **dict(zip("abc", map(self.value, node.args), strict=False)))

    def _fill(self, template: str, **values: Any) -> Any:
        tree = _parsed(self.templates[template], self.dialect).copy()
        places = [column for column in tree.find_all(exp.Column) if column.name in values]
        left = Counter(column.name for column in places)
        for column in places:
            left[column.name] -= 1
            value = values[column.name].copy() if left[column.name] else values[column.name]
            is_operand = isinstance(column.parent, exp.Binary | exp.Unary | exp.Bracket | exp.In)
            column.replace(_enclosed(value) if is_operand else value)
        return tree

    def _constant(self, node: Node) -> Any:
        return _literal(node.data)

    def _column(self, node: Node) -> Any:
        """With its table, or SQLite would take the name of a column that is not there for a text."""
        return exp.Column(this=self._identifier(node.data[0]), table=exp.to_identifier("source"))

    def _number(self, node: Node) -> Any:
        template = "number_as_written" if node.data[1] else "number"
        number = self._fill(template, a=self._column(node))
        number.find(exp.In).set("expressions", list(map(_literal, self.card.text_marks)))
        if node.data[0] in self.card.comma_columns:
            is_grouped = self._fill(
                "both", a=self._fill("is_text", a=self._column(node)), b=self._fill("grouped", a=self._column(node))
            )
            return _case([(is_grouped, _literal(math.inf))], number)  # out of range, so the row gets no answer
        return number

    def _text(self, node: Node) -> Any:
        return self._fill("text", a=self._column(node))

    def _add(self, node: Node) -> Any:
        return reduce(lambda a, b: exp.Add(this=a, expression=_enclosed(b, exp.Mul)), map(self.value, node.args))

    def _greatest(self, node: Node) -> Any:
        return exp.Anonymous(this=self.facts.greatest, expressions=list(map(self.value, node.args)))

    def _place(self, node: Node) -> Any:
        wanted, *others = map(self.value, node.args)
        return _case([(other, _literal(place)) for place, other in enumerate(others)], _literal(0), wanted)

    def _label(self, node: Node) -> Any:
        labels = [(_literal(code), _literal(label)) for code, label in enumerate(node.data)]
        return _case(labels, None, self.value(node.args[0]))

    def _like(self, node: Node) -> Any:
        pattern = node.data if self.dialect == "sqlite" else glob_as_regex(node.data)
        return self._fill("like", a=self.value(node.args[0]), b=_literal(pattern))

    def _digits(self, node: Node) -> Any:
        start, count = node.data
        template, start = ("digits", start + 1) if start >= 0 else ("last_digits", -start - 1)
        return self._fill(template, a=self.value(node.args[0]), b=_literal(start), c=_literal(count))

    def _spelled(self, node: Node) -> Any:
        template = "spelled" if node.data == NUMBER or self.dialect != "sqlite" else "spelled_whole"
        return self._fill(template, a=self.value(node.args[0]), b=_literal(node.data))

    def _take(self, node: Node) -> Any:
        (place,), table = node.args, node.data
        if place not in self.names and place.op in ("steps", "lookup"):
            return getattr(self, f"_{place.op}")(place, table)
        if "take" in self.templates and len(table) > FAN_OUT:
            return self._fill("take", a=self._array(table), b=self.value(place))
        return self._ranges(place, np.arange(len(table) - 1), table)

    def _steps(self, node: Node, table: np.ndarray | None = None) -> Any:
        (number,), edges = node.args, node.data
        values = np.arange(len(edges) + 2) if table is None else table
        if "steps" in self.templates and len(edges) > FAN_OUT:
            found = self._fill("steps", a=self.value(number), b=self._array(-edges[::-1]), c=_literal(len(edges)))
            found = found if table is None else self._fill("take", a=self._array(table), b=found)
        else:
            found = self._ranges(number, edges, values[:-1])
        missing = (self._fill("is_missing", a=self.value(number)), _literal(values[-1].item()))
        if isinstance(found, exp.Case):
            return _case(
                [missing, *((each.this, each.args["true"]) for each in found.args["ifs"])], found.args["default"]
            )
        return _case([missing], found)

    def _array(self, values: np.ndarray) -> Any:
        """As text, which a database reads as one constant, where it would parse a list as thousands."""
        opening, closing = self.facts.brackets
        return _literal(opening + ",".join(map(repr, values.tolist())) + closing)

    def _ranges(self, number: Node, edges: np.ndarray, values: np.ndarray) -> Any:
        """Each edge is the highest number that has the value of the same place."""
        differs = values[1:] != values[:-1]
        edges, kept = edges[differs], values[np.append(differs, True)].tolist()

        def leaf(start: int, stop: int) -> Any:
            return _literal(kept[start])

        return _tree(0, len(kept), 1, leaf, lambda i: exp.LTE(this=self.value(number), expression=_literal(edges[i])))

    def _lookup(self, node: Node, table: np.ndarray | None = None) -> Any:
        (text,), (values, default) = node.args, node.data
        if table is not None:
            values, default = {key: table[place].item() for key, place in values.items()}, table[default].item()
        keys = sorted(map(_checked, values))  # in the order of UTF-8's bytes
        if "lookup" in self.templates and len(keys) > FAN_OUT:
            as_json = json.dumps({key: values[key] for key in keys}, ensure_ascii=False)
            return self._fill("lookup", a=self.value(text), b=_literal(as_json), c=_literal(default))

        def leaf(start: int, stop: int) -> Any:
            branches = [(_literal(key), _literal(values[key])) for key in keys[start:stop]]
            return _case(branches, _literal(default), self.value(text)) if branches else _literal(default)

        return _tree(
            0, len(keys), FAN_OUT, leaf, lambda i: exp.LTE(this=self.value(text), expression=_literal(keys[i]))
        )


@cache
def _parsed(template: str, dialect: str) -> Any:
    return sqlglot.parse_one(template, dialect=dialect)


def _tree(start: int, stop: int, size: int, leaf: Callable[[int, int], Any], up_to: Callable[[int], Any]) -> Any:
    """A search among entries, of which a leaf takes up to `size`. `up_to` tests for an entry or an earlier one."""
    if stop - start <= size:
        return leaf(start, stop)
    width = size
    while width * FAN_OUT < stop - start:
        width *= FAN_OUT
    *firsts, last = range(start, stop, width)
    branches = [(up_to(first + width - 1), _tree(first, first + width, size, leaf, up_to)) for first in firsts]
    return _case(branches, _tree(last, stop, size, leaf, up_to))


def _case(branches: list[tuple[Any, Any]], default: Any, subject: Any = None) -> Any:
    return exp.Case(this=subject, ifs=[exp.If(this=when, true=then) for when, then in branches], default=default)


def _enclosed(value: Any, *unless: type) -> Any:
    is_compound = isinstance(value, exp.Binary | exp.Unary | exp.In) and not isinstance(value, (exp.Paren, *unless))
    return exp.Paren(this=value) if is_compound else value


def _checked(text: str) -> str:
    if "\0" in text:
        raise InputError(f"{quoted(text)} cannot be exported, since SQL cannot hold a null character")
    return text


def _literal(value: Any) -> Any:
    if isinstance(value, str):
        return exp.Literal.string(_checked(value))
    if isinstance(value, bool):
        return exp.Boolean(this=value)
    if isinstance(value, int | np.integer):
        text = str(abs(value))
    elif math.isnan(value):
        return exp.Null()
    elif math.isinf(value):
        return _literal(math.copysign(np.finfo(float).max, value))
    else:
        size = abs(float(value))
        is_safe = abs(Fraction(repr(size)) - Fraction(size)) <= MAX_ROUNDING * math.ulp(size)
        text = repr(size) if is_safe else f"{size:.17e}"
        text += "" if "e" in text else "e0"  # without an exponent, DuckDB would take it for a decimal type
    number = exp.Literal(this=text, is_string=False)
    return exp.Neg(this=number) if value < 0 else number
