"""How much of the machine this process may use. A container's quotas are read from its control groups."""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

import numpy as np

#: Where Linux says which control groups this process is in, and where they are mounted.
PROCESS = Path("/proc/self")
#: Once a block this large is freed, glibc reuses the pages of smaller ones and maps no new ones. It allows 32 MiB.
MMAP_THRESHOLD_BYTES = 30 * 2**20


def reuse_freed_pages() -> None:
    """Spare the temporary arrays of each batch the cost of fresh pages."""
    np.empty(MMAP_THRESHOLD_BYTES, np.uint8)


def available_memory() -> float:
    """Bytes of physical memory, or a container's quota if that is lower. Infinite where the system tells neither."""
    limits = [math.inf]
    if "SC_PHYS_PAGES" in getattr(os, "sysconf_names", ()):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for group in _control_groups(PROCESS, "memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += _numbers(group / name)
    return float(min(limit for limit in limits if limit > 0))


def available_cores() -> int:
    """The cores that this process may run on, or a container's quota if that is lower."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *_core_quotas(PROCESS)])


@cache
def _core_quotas(process: Path) -> list[int]:
    """Each rounded up. They are read once, since a small fit takes little longer than reading them."""
    quotas = []
    for group in _control_groups(process, "cpu"):
        share = _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(share) == 2 and all(share):
            quotas.append(math.ceil(share[0] / share[1]))
    return quotas


def _control_groups(process: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's groups, of version 1 or 2, and of those above them, whose limits also hold."""
    paths = {}
    for line in _text(process / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in filter(None, _text(process / "mountinfo").split("\n")):  # a path may hold other kinds of line break
        _, _, _, root, mount, *_, kind, _, options = line.split(" ")
        if kind in paths and (kind == "cgroup2" or controller in options.split(",")):
            # A container may have only its own group mounted, and then `root` is that group.
            group = paths[kind].relative_to(root) if paths[kind].is_relative_to(root) else PurePosixPath()
            yield from (Path(mount, part) for part in (group, *group.parents))


def _numbers(*files: Path) -> list[int]:
    """The numbers in the files, or none if they set no limit: version 2 then says "max", and version 1 says -1."""
    words = [word for file in files for word in _text(file).split()]
    return [int(word) for word in words] if all(word.isdecimal() for word in words) else []


def _text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:  # other systems have no such files, and a group has only those of its controllers
        return ""
