"""Tables that are folders of files, as Hive, Spark, Arrow and Dask write them."""

import fnmatch
import glob
import os
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import PurePath
from urllib.parse import unquote

#: What Hive and Spark call the folder of the rows whose value is missing.
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
#: Names that Spark and Arrow pass over: hidden ones, bookkeeping, and files that are still being copied. As in Spark,
#: `_year=2024` is a partition.
NOT_DATA = re.compile(r"\..*|_[^=]*|.*\._COPYING_|.*_\$folder\$", re.DOTALL)
#: Those of them that only programs write. A shell's pattern hands them over among the data.
BOOKKEEPING = re.compile(
    r"_SUCCESS|_temporary|_(common_|spark_)?metadata|_(committed|started)_\w+|\..*\.crc|.*\._COPYING_"
)


def partition_of(path: str) -> dict[str, str]:
    """What folders named as in `year=2024/part-0.parquet` say of a file's rows. A missing value is the empty text."""
    folders = (part.partition("=") for part in PurePath(path).parent.parts)
    found = {unquote(name): unquote(value) for name, equals, value in folders if equals and name.strip()}
    return {name: "" if value == HIVE_NULL else value for name, value in found.items()}


def files_in(path: str) -> Iterator[str]:
    """The data files at any depth below a folder, in order of name. Anything else is itself."""
    if not os.path.isdir(path):
        yield path
        return
    for name in sorted(os.listdir(path)):
        if not NOT_DATA.fullmatch(name):
            yield from files_in(os.path.join(path, name))


def files_matching(pattern: str) -> list[str]:
    """The data files that a pattern finds, each once. What is not data counts only where the pattern spells it out."""
    spelled = [part for part in PurePath(pattern).parts if NOT_DATA.fullmatch(part)]

    def is_data(part: str) -> bool:
        return not NOT_DATA.fullmatch(part) or any(fnmatch.fnmatchcase(part, each) for each in spelled)

    matches = (path for path in sorted(glob.glob(pattern, recursive=True)) if all(map(is_data, PurePath(path).parts)))
    return list(dict.fromkeys(file for path in matches for file in files_in(path)))


def without_bookkeeping(paths: Sequence[str]) -> list[str]:
    """The paths without those such as `_SUCCESS`. A folder that they all share may have any name."""
    parts = [PurePath(path).parts for path in paths]
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*parts, strict=False))))
    kept = [path for path, own in zip(paths, parts, strict=True) if not any(map(BOOKKEEPING.fullmatch, own[shared:]))]
    return kept or list(paths)
