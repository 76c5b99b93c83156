"""Models of `talweg stream`. Each is a checkpoint from the middle of its file, and is resumed on the whole file."""

import csv
import io
import json
import runpy
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pytest
from released.cases import Case
from released.cases.tables import EUROPEAN, predictions, unused
from released.inputs import FOLDER, ROWS, SEEN, SHOWN

import talweg

EUROPEAN_FLAGS = "--format csv --sep ; --decimal , --quote ' --skip 2 --no-header --encoding latin-1"


def command(*arguments):
    """Run `python -m talweg` in this process, and return the JSON that it prints."""
    argv = ["talweg", *map(str, arguments), "--json"]
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    with patch("sys.argv", argv), redirect_stdout(output), pytest.raises(SystemExit) as stop:
        runpy.run_module("talweg", run_name="__main__")
    assert stop.value.code == 0
    output.seek(0)
    return json.load(output)


class Stream(NamedTuple):
    file: str
    options: str

    def reader_flags(self):
        return [*EUROPEAN_FLAGS.split(), "--names", EUROPEAN["names"]] if self.file == "european.txt" else []

    def make(self):
        lines = (FOLDER / self.file).read_bytes().splitlines(keepends=True)
        first = Path(f"first-{self.file}")
        first.write_bytes(b"".join(lines[: SEEN - ROWS]))
        command("stream", first, *self.options.split(), *self.reader_flags(), "-o", "model.talweg")
        return talweg.load("model.talweg")

    def at_rest(self, model):
        reader = EUROPEAN if self.file == "european.txt" else {}
        return predictions(model, FOLDER / self.file, **reader) | {"measures": model.measures}

    def resumed(self, checkpoint):
        with tempfile.TemporaryDirectory() as folder:
            final, answers = Path(folder, "final.talweg"), Path(folder, "answers.csv")
            flags = [*self.reader_flags(), "--resume", checkpoint, "-o", final, "--predictions", answers]
            outcome = command("stream", FOLDER / self.file, *flags)
            rows = list(csv.DictReader(answers.read_text(encoding="utf-8").splitlines()))
            return {
                "outcome": outcome,
                "rows predicted": len(rows),
                "predictions": [{name: _number(cell) for name, cell in row.items()} for row in rows[SHOWN]],
                "final model": self.at_rest(talweg.load(final)),
            }

    def behaviour(self, model):
        with tempfile.TemporaryDirectory() as folder:
            model.save(checkpoint := Path(folder, "checkpoint.talweg"))
            return self.at_rest(model) | {"resumed": self.resumed(checkpoint)}


def _number(cell):
    try:
        return float(cell)
    except ValueError:
        return cell


def table(target, columns, options=""):
    return Stream("table.csv", f"--target {target} --ignore {','.join(unused(target, columns, {}))} {options}")


STREAMS = {
    "every-term": table(
        "churn",
        "income area town opened memo member importance claims",
        "--log area,claims --text memo --interact income:town --categorical importance --hash-bits 12",
    ),
    "delayed": table("churn", "income town", "--delay 7 --class-weight left=2"),
    "three-classes": table("grade", "income town", "--classes gold,silver,bronze --delay 3"),
    "squared": table("price", "income town importance", "--weight importance --alpha 0.001 --l1-ratio 0.5"),
    "huber": table("price", "income town", "--loss huber --delta 0.6"),
    "tweedie": table(
        "spend", "income town years baseline", "--loss tweedie --power 1.3 --exposure years --offset baseline"
    ),
    "averaged-sgd": table("price", "income town", "--optimizer averaged-sgd"),
    "adam": table("claims", "income town", "--loss poisson --optimizer adam"),
    "adagrad-vowpal": Stream("table.vw", "--optimizer adagrad --interact t:p --delay 2"),
    "libsvm": Stream("table.svm", "--loss squared"),
    "json-lines": Stream("table.jsonl", "--target price"),
    "reader-options": Stream("european.txt", "--target price --na - --date-format %d/%m/%Y"),
}
CASES = {name: Case(each.make, each.behaviour, (".pickle", ".talweg")) for name, each in STREAMS.items()}
