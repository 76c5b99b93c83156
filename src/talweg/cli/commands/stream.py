"""`talweg stream`."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TextIO

from talweg.cli.answers import Answers
from talweg.cli.arguments import as_keywords
from talweg.cli.messages import clear_progress, say
from talweg.cli.options.stream import BATCH_ONLY
from talweg.cli.output import check_output, to_json
from talweg.cli.status import DONE, SIGNALLED
from talweg.errors import InputError, Option
from talweg.incremental.learner import Diverged
from talweg.incremental.summary import method_name
from talweg.io.cells import category_key
from talweg.io.options import ReadOptions
from talweg.io.origin import stream_origins
from talweg.io.streaming import StreamReader
from talweg.options import split_group
from talweg.saving import container
from talweg.tabular.stream.model import KIND, StreamModel, read_model
from talweg.tabular.stream.options import StreamOptions
from talweg.tabular.stream.session import Session
from talweg.wording import counted, listed, notes


def run(
    data: list[str],
    output: str | None = None,
    resume: str | None = None,
    checkpoint_every: int | None = None,
    predictions: str | None = None,
    keep: Sequence[str] = (),
    as_json: bool = False,
    **flags: Any,
) -> int:
    reader_flags, model_flags = split_group(ReadOptions, flags)
    reading = ReadOptions.given(**reader_flags)
    if checkpoint_every is not None and (checkpoint_every < 1 or output is None):
        raise InputError(Option("checkpoint_every"), " takes a number of rows, 1 or more, and needs -o MODEL")
    if keep and predictions is None:
        raise InputError(Option("keep"), " needs ", Option("predictions"))
    _check_outputs(data, output, resume, predictions)
    saved = None if resume is None else _read_checkpoint(resume)
    options = _stream_options(model_flags, saved)

    expected = [] if options.columns.target is None else [options.columns.target]
    if saved:
        expected += saved.columns
        na = tuple(dict.fromkeys((*saved.plan.na, *reading.na)))
        reading = replace(reading, na=na, format=reading.format or saved.plan.sparse)
    origins = stream_origins(data)
    session = Session(saved, options, origins)
    reader = StreamReader(origins, reading, expected, predictions is not None)
    if saved:
        with contextlib.closing(StreamReader(origins, reading, expected, False)) as lookahead:
            session.find_position(lookahead)

    with (
        contextlib.closing(reader),
        contextlib.closing(Answers(predictions, keep)) as writer,
        _stopping_on_signals(reader) as signals,
    ):
        checkpoints = session.run(iter(reader), writer.write if predictions else None, checkpoint_every or sys.maxsize)
        with _saving_on_error(session, output):
            for _ in checkpoints:
                assert output
                if not signals:
                    session.save(output)
                elif not reader.piped:  # rows that were taken from a pipe cannot be read again, so they are finished
                    break
        model = session.model
        if model is None and signals:
            return SIGNALLED + signals[0]
        if model is None or not (signals or saved or _has_seen_a_target(model)):
            raise InputError(f"{origins[0].name} has no rows{' with a target' if session.tracker.rows else ''}")
        if output:
            _save(session, output)
    _report(model, options, as_json, sys.stderr if predictions == "-" else sys.stdout)
    if not output:
        say("the model was not saved: give -o MODEL")
    return SIGNALLED + signals[0] if signals else DONE


def _check_outputs(data: list[str], output: str | None, resume: str | None, predictions: str | None) -> None:
    if output is not None:
        check_output(output, *data)
    if predictions is not None and predictions != "-":
        inputs = [*data, resume] if resume else data
        check_output(predictions, *inputs, flag="--predictions")
        if output and os.path.realpath(output) == os.path.realpath(predictions):
            raise InputError("-o and ", Option("predictions"), f" both name {output}")


def _read_checkpoint(path: str) -> StreamModel:
    saved = container.read(path)
    if saved.kind != KIND:
        raise InputError(Option("resume"), f" needs a model that talweg stream wrote, and {saved.name} is not one")
    return read_model(saved)


def _stream_options(flags: Mapping[str, Any], saved: StreamModel | None) -> StreamOptions:
    """The options that shape the model, checked before any row is read."""
    for name in flags:
        if name in BATCH_ONLY:
            raise InputError(Option(name), f" does not apply to a stream: {BATCH_ONLY[name]}")
    options = StreamOptions.from_keywords(as_keywords(flags))
    if saved:
        return options.resuming(saved.options, saved.learner.config.loss)
    options.check_new()
    return options


def _has_seen_a_target(model: StreamModel) -> bool:
    return bool(model.learner["steps"] or model.labels.codes or model.learner.delayed)


@contextlib.contextmanager
def _stopping_on_signals(reader: StreamReader) -> Iterator[list[int]]:
    """Ctrl-C and SIGTERM end the reading, so that no row is half learned. A second one acts at once.

    It yields a list, to which the number of the signal is added.
    """
    caught: list[int] = []

    def stop(number: int, frame: Any) -> None:
        if caught:
            raise KeyboardInterrupt
        caught.append(number)
        reader.stopping = True

    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def _saving_on_error(session: Session, output: str | None) -> Iterator[None]:
    """What was learned before a bad row is kept. A model that diverged must not replace its last checkpoint."""
    rows_before = session.model.rows_read if session.model else 0
    try:
        yield
    except (InputError, OSError) as error:
        if output and session.model and session.model.rows_read > rows_before and not isinstance(error, Diverged):
            _save(session, output)
        raise


def _save(session: Session, output: str) -> None:
    assert session.model
    session.save(output)
    say(f"saved the model as {output}, after {counted(session.model.rows_read, 'row')}")


def _report(model: StreamModel, options: StreamOptions, as_json: bool, file: TextIO) -> None:
    learner = model.learner
    if unused := sorted(set(options.model.class_weight or ()) - set(map(category_key, model.labels.codes))):
        notes.warning("%s: no row had the label %s", Option("class_weight"), listed(unused))
    outcome = {
        "rows": model.rows_read,
        "learned": int(learner["steps"]),
        "features": learner.slots - 1,  # one slot is the intercept's
        "target": model.plan.roles.target,
        "classes": model.classes,
        "loss": learner.config.loss.name,
        "method": method_name(learner),
        **{f"progressive_{name}": value for name, value in model.measures.items()},
    }
    clear_progress()
    print(to_json(outcome) if as_json else model.summary(), file=file, flush=True)
