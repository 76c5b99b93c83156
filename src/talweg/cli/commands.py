"""What each command does with its parsed options."""

import glob
import json
import math
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from talweg.cli.messages import clear_progress, say
from talweg.cli.predictions import csv_chunks
from talweg.errors import ConvergenceWarning, InputError
from talweg.tables import fitting
from talweg.tables.atomic import replacing
from talweg.tables.model import TableModel, load
from talweg.tables.wording import listed, printable, quoted

DONE = 0
NOT_CONVERGED = 3


def fit(
    data: list[str],
    output: str | None = None,
    as_json: bool = False,
    class_weight: Sequence[str] = (),
    reference: Sequence[str] = (),
    **options: Any,
) -> int:
    if output is not None:
        _check_output(output, *data)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = fitting.fit(data, class_weight=_class_weight(class_weight), reference=_references(reference), **options)
    if output is not None:
        model.save(output)
    clear_progress()
    print(_json(_outcome(model)) if as_json else model.summary(), flush=True)
    if not model.result.converged:
        say(model.result.message)
    say("the model was not saved: give -o MODEL" if output is None else f"saved the model as {output}")
    return DONE if model.result.converged else NOT_CONVERGED


def predict(
    model: str,
    data: list[str],
    output: str | None = None,
    keep: Sequence[str] = (),
    per_exposure: bool = False,
    **reader: Any,
) -> int:
    loaded = load(model)
    table = loaded.open(data, **reader)
    tags = ["tag"] if table.sparse == "vw" else []
    chunks = csv_chunks(loaded, table, table.find_all([*tags, *keep]), per_exposure)
    if output not in (None, "-"):
        _check_output(output, *data, model)
        with replacing(output) as stream:
            stream.writelines(chunks)
    elif sys.stdout.isatty():
        for chunk in chunks:
            clear_progress()
            print("\n".join(map(printable, chunk.decode().split("\n"))), end="", flush=True)
    else:
        sys.stdout.buffer.writelines(chunks)
    clear_progress()
    return DONE


def evaluate(model: str, data: list[str], relabel: Sequence[str] = (), as_json: bool = False, **reader: Any) -> int:
    loaded = load(model)
    measures = loaded.evaluate(data, relabel=dict(_relabelling(each, loaded) for each in relabel), **reader)
    clear_progress()
    if as_json:
        print(_json(measures))
    else:
        for name, value in measures.items():
            print(f"{name:<10}{value:{',' if name == 'rows' else '.6g'}}")
    return DONE


COMMANDS: dict[str, Callable[..., int]] = {"fit": fit, "predict": predict, "evaluate": evaluate}


def _check_output(output: str, *inputs: str) -> None:
    """Find out before the work, and not after it, that its result has nowhere to go."""
    output = os.path.expanduser(output)
    folder = os.path.dirname(output) or "."
    if os.path.isdir(output) or not output:
        raise InputError(f"-o needs the name of a file, and {output or '.'} is a folder")
    if not os.path.isdir(folder):
        raise InputError(f"cannot write {output}: there is no folder {folder}")
    exists = os.path.exists(output)
    if not os.access(output if exists else folder, os.W_OK):
        raise InputError(f"cannot write {output}: permission denied")
    files = (file for each in map(os.path.expanduser, inputs) for file in [each, *glob.glob(each, recursive=True)])
    if exists and any(os.path.exists(each) and os.path.samefile(each, output) for each in files):
        raise InputError(f"-o would overwrite {output}, which this command reads")


def _class_weight(specs: Sequence[str]) -> str | dict[str, float] | None:
    if list(specs) in ([], ["balanced"]):
        return specs[0] if specs else None
    weights = {}
    for spec in specs:
        label, equals, weight = spec.rpartition("=")
        try:
            weights[label] = float(weight if equals else "")
        except ValueError:
            raise InputError(f"--class-weight takes balanced or LABEL=WEIGHT, not {quoted(spec)}") from None
    return weights


def _references(specs: Sequence[str]) -> dict[str, str]:
    for spec in specs:
        if "=" not in spec:
            raise InputError(f"--reference takes COL=LEVEL, not {quoted(spec)}")
    return dict(spec.split("=", 1) for spec in specs)


def _relabelling(spec: str, model: TableModel) -> tuple[str, str]:
    """Labels such as <=50K have equals signs of their own, so cut at the first that leaves a known label."""
    for i, character in enumerate(spec):
        if character == "=" and i and (not model.classes or model.target.code(spec[i + 1 :]) is not None):
            return spec[:i], spec[i + 1 :]
    raise InputError(f"--relabel takes OLD=NEW, with NEW among {listed(model.classes)}, not {quoted(spec)}")


def _outcome(model: TableModel) -> dict[str, Any]:
    training, result = model.training, model.result
    reported = ("objective", "gap", "converged", "status", "message", "method", "reason", "passes", "seconds")
    return {
        "rows": training.rows,
        "skipped": training.without_target + training.without_weight,
        "features": model.encoding.width,
        "target": model.target.roles.target,
        "classes": model.classes,
        "loss": model.target.loss,
        "alpha": training.alpha,
        "l1_ratio": training.l1_ratio,
        **{name: getattr(result, name) for name in reported},
        "notes": training.remarks,
        "coefficients": model.coefficients,
    }


def _json(values: dict[str, Any]) -> str:
    """JSON has no infinity, so a gap that was not proved is null."""
    finite = {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in values.items()}
    return json.dumps(finite)
