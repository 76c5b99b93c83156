"""`talweg stream`."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from typing import Any

from talweg.cli.answers import Answers
from talweg.cli.messages import clear_progress, say
from talweg.cli.options.stream import REFUSED
from talweg.cli.output import DONE, check_output, to_json
from talweg.cli.specs import class_weights
from talweg.errors import InputError
from talweg.incremental.learner import Diverged
from talweg.incremental.summary import method_name
from talweg.inputs import LARGEST
from talweg.io.cells import category_key
from talweg.io.options import ReadOptions
from talweg.io.origin import stream_origins
from talweg.io.streaming import Reader
from talweg.saving import container
from talweg.tabular.features.target import loss_shape
from talweg.tabular.stream.model import KIND, StreamModel, read_model
from talweg.tabular.stream.plan import COLUMN_OPTIONS
from talweg.tabular.stream.session import Session, recipe_for
from talweg.wording import counted, listed, notes, quoted


def run(
    data: list[str],
    output: str | None = None,
    resume: str | None = None,
    checkpoint_every: int | None = None,
    predictions: str | None = None,
    keep: Sequence[str] = (),
    as_json: bool = False,
    **options: Any,
) -> int:
    reading = ReadOptions.given(**{field.name: options.pop(field.name, None) for field in fields(ReadOptions)})
    _check_run(data, output, resume, checkpoint_every, predictions, keep)
    model = _resumed(resume) if resume is not None else None
    options = _shaping(options, model)
    expected = [options["target"]] if "target" in options else []
    if model:
        plan, expected = model.plan, [*expected, *model.columns]
        na = tuple(dict.fromkeys((*plan.na, *reading.na)))
        reading = replace(reading, na=na, format=reading.format or plan.sparse)
    found = stream_origins(data)
    session, reader = Session(model, options, found), Reader(found, reading, expected, predictions is not None)
    if model:
        with contextlib.closing(Reader(found, reading, expected, False)) as ahead:
            session.find_place(ahead)
    with (
        contextlib.closing(reader),
        contextlib.closing(Answers(predictions, keep)) as answers,
        _caught(reader) as signals,
    ):
        began = model.rows_read if model else 0
        try:
            for _ in session.run(iter(reader), answers.write if predictions else None, checkpoint_every or sys.maxsize):
                assert output
                if not signals:
                    session.save(output)
                elif not reader.piped:
                    break
        except (InputError, OSError) as error:
            if output and session.model and session.model.rows_read > began and not isinstance(error, Diverged):
                _save(session, output)
            raise
        if session.model is None or not (
            signals
            or model
            or session.model.learner["steps"]
            or session.model.labels.codes
            or session.model.learner.delayed
        ):
            if signals:
                return 128 + signals[0]
            raise InputError(f"{found[0].name} has no rows" + " with a target" * bool(session.trail.rows))
        if output:
            _save(session, output)
    _report(session.model, as_json, sys.stderr if predictions == "-" else sys.stdout)
    if not output:
        say("the model was not saved: give -o MODEL")
    return 128 + signals[0] if signals else DONE


def _check_run(
    data: list[str], output: str | None, resume: str | None, every: int | None, predictions: str | None, keep: Any
) -> None:
    if every is not None and (every < 1 or output is None):
        raise InputError("--checkpoint-every takes a number of rows, 1 or more, and needs -o MODEL")
    if keep and predictions is None:
        raise InputError("--keep needs --predictions")
    if output is not None:
        check_output(output, *data)
    if predictions not in (None, "-"):
        try:
            check_output(predictions, *data, *filter(None, [resume]))
        except InputError as error:
            raise InputError(str(error).replace("-o ", "--predictions ", 1)) from None
        if output and os.path.realpath(output) == os.path.realpath(predictions):
            raise InputError(f"-o and --predictions both name {output}")


def _resumed(path: str) -> StreamModel:
    saved = container.read(path)
    if saved.kind != KIND:
        raise InputError(f"--resume needs a model that talweg stream wrote, and {saved.name} is not one")
    return read_model(saved)


def _shaping(options: dict[str, Any], model: StreamModel | None) -> dict[str, Any]:
    """The options that shape the model, checked before any row is read."""
    for name in options.keys() & REFUSED:
        raise InputError(f"--{name.replace('_', '-')} does not apply to a stream: {REFUSED[name]}")
    if options.get("delay", 0) < 0:
        raise InputError(f"--delay takes a number of rows, zero or more, not {options['delay']}")
    if "classes" in options:
        labels = [label.strip() for label in options["classes"].split(",")]
        if len(set(map(category_key, labels))) != len(labels) or not all(labels):
            raise InputError(f"--classes takes different labels with commas between, not {quoted(options['classes'])}")
        options["classes"] = labels
    if "class_weight" in options:
        weights = class_weights(options["class_weight"])
        if not isinstance(weights, dict) or not all(0 < weight < LARGEST for weight in weights.values()):
            raise InputError("--class-weight takes LABEL=WEIGHT above zero: on a stream, balanced cannot be worked out")
        options["class_weight"] = {category_key(label.strip()): weight for label, weight in weights.items()}
    if model:
        recipe = model.learner.config
        usual = {"loss": recipe.loss.name, "optimizer": "auto", "alpha": 0, "l1_ratio": 0, **COLUMN_OPTIONS}
        for name, value in options.items():
            if name != "delay" and value != (before := (usual | model.options).get(name)):
                was = quoted(before) if before not in (None, ()) else "not given"
                raise InputError(f"--{name.replace('_', '-')} cannot change when a stream resumes, and it was {was}")
        return model.options | options
    shape = {name: options.get(name) for name in ("power", "quantile", "delta")}
    loss_shape(options.get("loss"), options.get("exposure"), **shape)
    recipe_for(options.get("loss", "squared"), options)
    return options


@contextlib.contextmanager
def _caught(reader: Reader) -> Iterator[list[int]]:
    """Ctrl-C and SIGTERM end the reading, so that no row is half learned. A second one acts at once."""
    caught: list[int] = []

    def stop(number: int, frame: Any) -> None:
        if caught:
            raise KeyboardInterrupt
        caught.append(number)
        reader.stopping = True

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _save(session: Session, output: str) -> None:
    assert session.model
    session.save(output)
    say(f"saved the model as {output}, after {counted(session.model.rows_read, 'row')}")


def _report(model: StreamModel, as_json: bool, where: Any) -> None:
    learner = model.learner
    if unused := sorted(model.options.get("class_weight", {}).keys() - set(map(category_key, model.labels.codes))):
        notes.warning("--class-weight: no row had the label %s", listed(unused))
    measures = {f"progressive_{name}": value for name, value in model.measures.items()}
    outcome = {
        "rows": model.rows_read,
        "learned": int(learner["steps"]),
        "features": learner.slots - 1,
        "target": model.plan.roles.target,
        "classes": model.classes,
        "loss": learner.config.loss.name,
        "method": method_name(learner),
    }
    clear_progress()
    print(to_json(outcome | measures) if as_json else model.summary(), file=where, flush=True)
