"""A report's parts, and how they are laid out. All text is escaped here, so those who make the parts need not."""

import os
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from typing import Literal, NamedTuple

from talweg.errors import InputError, Option
from talweg.reports.charts import AnyChart, fitted_to
from talweg.reports.svg import to_svg
from talweg.saving.atomic import check_writable, replacing
from talweg.tabular.model.layout import aligned, headed, wrapped
from talweg.wording import printable

Grade = Literal["good", "warn", "bad"]
#: A grade is told by its sign and word, and not by colour alone.
BADGES = {"good": "✓ Good", "warn": "! Caution", "bad": "✗ Problem"}
#: The page may run no script and fetch nothing, whatever a user's text holds.
PAGE_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
#: The letters in a table's first column, and in each of its others. A longer cell is cut in the middle.
NAME_LETTERS, NUMBER_LETTERS = 80, 30


class Check(NamedTuple):
    """One reason to trust or doubt a model."""

    grade: Grade
    #: A clause, which can follow a colon in the verdict.
    finding: str
    detail: str = ""


class Verdict(NamedTuple):
    """What a report comes to."""

    sentence: str
    grade: Grade | None = None
    #: Questions that must not be confused with each other, and their answers.
    answers: Sequence[tuple[str, str]] = ()


class Checks(NamedTuple):
    each: Sequence[Check]


class Facts(NamedTuple):
    #: Each a heading and a text.
    entries: Sequence[tuple[str, str]]


class Grid(NamedTuple):
    """A table of text."""

    title: str
    #: The headings, and then rows of a name and numbers.
    cells: Sequence[Sequence[str]]
    #: The length of a bar beside each row, up to one.
    bars: Sequence[float] = ()


#: A plain string is a paragraph.
Part = str | Facts | Grid | list[AnyChart] | Checks


class Document(NamedTuple):
    """A report: a sentence of verdict, and then parts under their headings."""

    title: str
    verdict: Verdict
    sections: dict[str, list[Part]]

    def text(self) -> str:
        """For a terminal, which has no charts."""
        blocks = [wrapped(self.verdict.sentence)]
        for part in (part for parts in self.sections.values() for part in parts):
            if isinstance(part, Grid):
                blocks.append([*wrapped(part.title), *aligned(part.cells)])
            elif isinstance(part, Facts):
                blocks.append(headed(part.entries))
            elif isinstance(part, str):
                blocks.append(wrapped(part))
        return "\n\n".join("\n".join(lines) for lines in blocks)

    def html(self) -> str:
        """A page that needs no other file."""
        style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
        sentence, grade, answers = self.verdict
        verdict = _tag("p", sentence) + (_html(Facts(answers)) if answers else "")
        sections = "".join(
            f"<section>{_tag('h2', heading)}{''.join(map(_html, parts))}</section>\n"
            for heading, parts in self.sections.items()
        )
        return (
            f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">{_tag("title", self.title)}\n'
            f'<meta http-equiv="Content-Security-Policy" content="{PAGE_POLICY}"><link rel="icon" href="data:,">\n'
            f'<meta name="viewport" content="width=device-width, initial-scale=1"><style>\n{style}</style></head>\n'
            f'<body>{_tag("h1", self.title)}<div class="verdict {grade or ""}">{verdict}</div>\n'
            f"{sections}</body></html>\n"
        )

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the page atomically."""
        content = self.html().encode()
        with replacing(path) as stream:
            stream.write(content)


def check_destination(path: object) -> None:
    """Find out early that a report can be written. The suffix keeps a slip from overwriting data or a model."""
    name = os.path.expanduser(path) if isinstance(path, str | os.PathLike) else ""
    if not name.lower().endswith((".html", ".htm")) or os.path.isdir(name):
        raise InputError(Option("report"), f" needs the name of a file that ends in .html, not {name or path!r}")
    check_writable(name)


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(printable(text))}</{name}>"


def _html(part: Part) -> str:
    if isinstance(part, str):
        return _tag("p", part)
    if isinstance(part, Facts):
        return f"<dl>{''.join(_tag('dt', heading) + _tag('dd', text) for heading, text in part.entries)}</dl>"
    if isinstance(part, Grid):
        return _table(part)
    if isinstance(part, Checks):
        return f'<div class="checks">{"".join(map(_check, part.each))}</div>'
    return f'<div class="charts">{"".join(map(to_svg, part))}</div>'


def _table(grid: Grid) -> str:
    rows = [
        "".join(
            _tag("td" if i else "th", fitted_to(cell, NUMBER_LETTERS if j else NAME_LETTERS))
            for j, cell in enumerate(row)
        )
        for i, row in enumerate(grid.cells)
    ]
    for i, bar in enumerate(grid.bars, 1):
        rows[i] += f'<td class="bar"><div style="width:{100 * bar:.0f}%"></div></td>'
    body = "".join(f"<tr>{row}</tr>\n" for row in rows)
    return f'{_tag("h3", grid.title)}<div class="scroll"><table>{body}</table></div>'


def _check(check: Check) -> str:
    badge = f'<div class="badge {check.grade}">{BADGES[check.grade]}</div>'
    finding = _tag("strong", f"{check.finding[0].upper()}{check.finding[1:]}.")
    return f"{badge}<div>{finding} {_tag('span', check.detail)}</div>"
