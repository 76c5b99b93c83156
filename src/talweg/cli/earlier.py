"""Files that were there before the command. Only finished work takes their place for good."""

import contextlib
import itertools
import os
import shutil
from collections.abc import Iterator

from talweg.cli.messages import say
from talweg.saving.atomic import replacing


def has_content(path: str) -> bool:
    """Whether writing there would destroy something."""
    path = os.path.expanduser(path)
    return os.path.isfile(path) and os.path.getsize(path) > 0


def unused_name(path: str, word: str) -> str:
    """A name beside `path` that nothing has: good.WORD.talweg for good.talweg, or else good.WORD-2.talweg and so on."""
    stem, suffix = os.path.splitext(os.path.expanduser(path))
    names = (f"{stem}.{word}{'' if k == 1 else f'-{k}'}{suffix}" for k in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def name_for_unfinished(path: str) -> str:
    """Where to save a model that was cut short, which is `path` itself if nothing is there."""
    if not has_content(path):
        return path
    say(f"the work is unfinished, so the earlier {path} is left as it was")
    return unused_name(path, "unfinished")


class EarlierFiles:
    """For outputs that are written as the work goes on. What they held waits under another name until its end."""

    def __init__(self) -> None:
        #: By output, the name under which its earlier content waits.
        self.kept: dict[str, str] = {}

    def copy(self, path: str) -> None:
        """Keep a copy of a file that is about to be replaced."""
        if has_content(path):
            name = unused_name(path, "earlier")
            with open(os.path.expanduser(path), "rb") as source, replacing(name) as copy:
                shutil.copyfileobj(source, copy)
            shutil.copymode(os.path.expanduser(path), name)
            self.kept[path] = name

    def move(self, path: str) -> None:
        """Leave an empty file in the place of one that may be too large to copy."""
        if has_content(path):
            real = os.path.realpath(os.path.expanduser(path))
            name = unused_name(real if os.path.islink(os.path.expanduser(path)) else path, "earlier")
            os.rename(real, name)
            self.kept[path] = name
            open(real, "xb").close()
            shutil.copymode(name, real)

    def discard(self, path: str | None) -> None:
        """The work is finished, so what this output held is no longer needed."""
        if path in self.kept:
            os.remove(self.kept.pop(path))

    @contextlib.contextmanager
    def reported(self) -> Iterator[None]:
        """However the context ends, say where the files are that are still kept."""
        try:
            yield
        finally:
            for path, name in self.kept.items():
                say(f"the earlier {path} is kept as {name}")
