"""`talweg stream`."""

import contextlib
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TextIO

from talweg.blocks.threads import thread_count
from talweg.cli.arguments import as_keywords
from talweg.cli.earlier import EarlierFiles, name_for_unfinished
from talweg.cli.messages import clear_progress, say
from talweg.cli.options.stream import BATCH_ONLY
from talweg.cli.output import check_output, check_standard_output, same_file, to_json
from talweg.cli.process import handling
from talweg.cli.spelling import flag_name
from talweg.cli.status import DONE, SIGNALLED
from talweg.errors import InputError, Option
from talweg.glm.settings import Settings
from talweg.incremental.learner import Diverged
from talweg.incremental.summary import method_name
from talweg.io.cells import category_key
from talweg.io.options import ReadOptions, UndecodedOptions
from talweg.io.origin import stream_origins
from talweg.io.streaming import StreamReader
from talweg.options import SolverOptions, split_group
from talweg.saving import container
from talweg.tabular.fit.thread_limit import thread_limit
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
    n_jobs: int | None = SolverOptions.n_jobs,
    **flags: Any,
) -> int:
    reader_flags, model_flags = split_group(ReadOptions, flags)
    reading = ReadOptions.given(**reader_flags)
    threads = thread_count(Settings(n_jobs=n_jobs).n_jobs)
    if checkpoint_every is not None and (checkpoint_every < 1 or output is None):
        raise InputError(Option("checkpoint_every"), " takes a number of rows, 1 or more, and needs -o MODEL")
    if keep and predictions is None:
        raise InputError(Option("keep"), " needs ", Option("predictions"))
    _check_outputs(data, output, resume, predictions)
    saved = None if resume is None else _read_checkpoint(resume, model_flags)
    options = _stream_options(model_flags, saved)

    expected = [] if options.columns.target is None else [options.columns.target]
    if saved:
        expected += saved.columns
        if not saved.plan.decodes_extensions:
            reading = UndecodedOptions.given(**reader_flags)
        na = tuple(dict.fromkeys((*saved.plan.na, *reading.na)))
        reading = replace(reading, na=na, format=reading.format or saved.plan.sparse)
    origins = stream_origins(data)
    earlier = EarlierFiles()
    answers = None
    if predictions is not None:
        from talweg.cli.answers import Answers  # a stream that only learns need not wait for it

        answers = Answers(predictions, keep, earlier)
    session = Session(saved, options, origins, answers, rewinds=output is not None)
    # Lines that an earlier run skipped must be passed again to find its place.
    lenient = options.skip_bad_lines or bool(saved and saved.skipped)
    reader = StreamReader(origins, reading, expected, predictions is not None, lenient, options.columns.ignore)
    if saved:
        lookahead = StreamReader(origins, reading, expected, False, lenient, options.columns.ignore)
        with thread_limit(threads), contextlib.closing(lookahead):
            session.find_position(lookahead)
    continues_unfinished = bool(saved and saved.position.unfinished)
    saver = None if output is None else Saver(session, output, resume, earlier)

    with (
        thread_limit(threads),
        earlier.reported(),
        contextlib.closing(reader),
        contextlib.closing(answers) if answers else contextlib.nullcontext(),
        _stopping_on_signals(reader) as signals,
    ):
        with saver.on_error() if saver else contextlib.nullcontext():
            for _ in session.run(iter(reader), checkpoint_every or sys.maxsize):
                assert saver
                if not signals:
                    saver.checkpoint()
                elif not reader.piped:  # rows that were taken from a pipe cannot be read again, so they are finished
                    break
        model = session.model
        if model is None and signals:
            return SIGNALLED + signals[0]
        if model is None or not (signals or saved or _has_seen_a_target(model)):
            raise InputError(f"{origins[0].name} has no rows{' with a target' if session.has_rows else ''}")
        if saver:
            saver.save(finished=not signals)
        if not signals:
            earlier.discard(output)
            if not continues_unfinished:  # or else the earlier predictions are the first part of these
                earlier.discard(predictions)
    _report(model, options, as_json, sys.stderr if predictions == "-" else sys.stdout)
    if not output:
        say("the model was not saved: give -o MODEL")
    return SIGNALLED + signals[0] if signals else DONE


class Saver:
    """Saves a session's model, but never lets an unfinished run cost a file that it did not resume from."""

    def __init__(self, session: Session, output: str, resume: str | None, earlier: EarlierFiles) -> None:
        self.session, self.output, self.earlier = session, output, earlier
        #: Whether the file at `output` holds an earlier state of this same model.
        self.is_own = resume is not None and same_file(resume, output)

    def checkpoint(self) -> None:
        """Others may be reading the checkpoints, so they go to the name that was given."""
        if not self.is_own:
            self.earlier.copy(self.output)
            self.is_own = True
        self.session.save(self.output, finished=False)

    def save(self, finished: bool) -> None:
        """Save the model at the end of the run, and say where."""
        path = self.output if finished or self.is_own else name_for_unfinished(self.output)
        self.session.save(path, finished)
        assert self.session.model
        say(f"saved the model as {path}, after {counted(self.session.model.rows_read, 'row')}")

    @contextlib.contextmanager
    def on_error(self) -> Iterator[None]:
        """What was learned before an error is kept. A model that diverged must not replace its last checkpoint."""
        session = self.session
        rows_before = session.model.rows_read if session.model else 0
        try:
            yield
        except (InputError, OSError) as error:
            has_advanced = session.model and session.model.rows_read > rows_before
            if has_advanced and not isinstance(error, Diverged) and session.rewind():
                try:
                    self.save(finished=False)
                except OSError as failure:  # the first error is the one that says why the run ended
                    say(f"the model was not saved: {failure.strerror}")
            raise


def _check_outputs(data: list[str], output: str | None, resume: str | None, predictions: str | None) -> None:
    inputs = [*data, resume] if resume else data
    if output is not None:
        check_output(output, *data)
    if predictions == "-":
        check_standard_output(*inputs)
    elif predictions is not None:
        check_output(predictions, *inputs, flag=flag_name("predictions"))
        if output and same_file(output, predictions):
            raise InputError("-o and ", Option("predictions"), f" both name {output}")


def _read_checkpoint(path: str, flags: Mapping[str, Any]) -> StreamModel:
    from talweg.tabular.model import fitted, model_file  # a new stream need not wait for these
    from talweg.tabular.stream.from_fit import stream_from_fit

    saved = container.read(path)
    if saved.kind == model_file.KIND:
        return stream_from_fit(model_file.read_model(saved, fitted.FittedTable), as_keywords(flags))
    if saved.kind != KIND:
        raise InputError(Option("resume"), f" needs the model of a stream or a fit, and {saved.name} is neither")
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

    with handling(signal.SIGINT, stop), handling(signal.SIGTERM, stop):
        yield caught


def _report(model: StreamModel, options: StreamOptions, as_json: bool, file: TextIO) -> None:
    learner = model.learner
    if unused := sorted(set(options.model.class_weight or ()) - set(map(category_key, model.labels.codes))):
        notes.warning("%s: no row had the label %s", Option("class_weight"), listed(unused))
    outcome = {
        "rows": model.rows_read,
        "learned": int(learner["steps"]),
        **({"skipped": model.skipped} if options.skip_bad_lines or model.skipped else {}),
        "features": learner.slots - 1,  # one slot is the intercept's
        "target": model.plan.roles.target,
        "classes": model.classes,
        "loss": learner.config.loss.name,
        "method": method_name(learner),
        **{f"progressive_{name}": value for name, value in model.measures.items()},
    }
    clear_progress()
    print(to_json(outcome) if as_json else model.summary(), file=file, flush=True)
