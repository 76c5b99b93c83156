"""`talweg predict`."""

import sys
from collections.abc import Sequence
from typing import Any

from talweg.cli.messages import clear_progress
from talweg.cli.output import DONE, check_output
from talweg.cli.predictions import csv_chunks
from talweg.loading import load
from talweg.saving.atomic import replacing
from talweg.wording import printable


def run(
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
        check_output(output, *data, model)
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
