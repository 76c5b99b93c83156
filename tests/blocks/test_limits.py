import os

import pytest

from talweg.blocks import limits
from talweg.blocks.threads import thread_count

GIB = 2**30
VERSION_2 = ("0::/jobs/fit", "30 20 0:26 / {root} rw shared:4 - cgroup2 cgroup2 rw")
VERSION_1 = (
    "5:memory:/jobs/fit\n3:cpu,cpuacct:/jobs/fit\n2:cpuset:/\n0::/",
    "31 20 0:27 / {root}/memory rw - cgroup cgroup rw,memory\n32 20 0:28 / {root}/cpu rw - cgroup none rw,cpu,cpuacct",
)
OWN_GROUP_MOUNTED = ("0::/docker/abc", "30 20 0:26 /docker/abc {root} ro - cgroup2 cgroup rw")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sixteen cores and 64 GiB, under the control groups that a test describes."""

    def describe(layout=("", ""), files=None):
        for name, text in ({"cgroup": layout[0], "mountinfo": layout[1].format(root=tmp_path)} | (files or {})).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text and f"{text}\n")

    monkeypatch.setattr(limits, "PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 16 * 2**20, "SC_PAGE_SIZE": 4096}.get)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    return describe


@pytest.mark.parametrize(
    ("layout", "files", "cores", "gib"),
    [
        (VERSION_2, {"jobs/fit/cpu.max": "max 100000", "jobs/fit/memory.max": "max"}, 16, 64),
        (VERSION_2, {"jobs/fit/cpu.max": "250000 100000", "jobs/fit/memory.max": str(2 * GIB)}, 3, 2),
        (VERSION_2, {"jobs/fit/cpu.max": "5000 100000", "jobs/fit/memory.high": str(GIB)}, 1, 1),
        (VERSION_2, {"jobs/fit/cpu.max": "9900000 100000", "jobs/fit/memory.max": str(99 * GIB)}, 16, 64),
        (VERSION_2, {"jobs/cpu.max": "200 100", "jobs/fit/cpu.max": "800 100", "jobs/memory.max": str(GIB)}, 2, 1),
        (VERSION_2, {"jobs/other/cpu.max": "100 100", "jobs/other/memory.max": str(GIB)}, 16, 64),
        (OWN_GROUP_MOUNTED, {"cpu.max": "400 100", "memory.max": str(3 * GIB)}, 4, 3),
        (VERSION_1, {"cpu/jobs/fit/cpu.cfs_quota_us": "200", "cpu/jobs/fit/cpu.cfs_period_us": "100"}, 2, 64),
        (VERSION_1, {"cpu/jobs/fit/cpu.cfs_quota_us": "-1", "cpu/jobs/fit/cpu.cfs_period_us": "100"}, 16, 64),
        (VERSION_1, {"memory/jobs/fit/memory.limit_in_bytes": str(4 * GIB)}, 16, 4),
        (VERSION_1, {"memory/memory.limit_in_bytes": "9223372036854771712"}, 16, 64),
    ],
)
def test_a_containers_quotas(machine, layout, files, cores, gib):
    machine(layout, files)
    assert (limits.available_cores(), limits.available_memory()) == (cores, gib * GIB)
    assert (thread_count(-1), thread_count(40)) == (cores, 40)


def test_a_system_without_control_groups(machine):
    assert (limits.available_cores(), limits.available_memory()) == (16, 64 * GIB)


@pytest.mark.parametrize(
    ("setting", "threads"), [("1", 1), (" 4 ", 4), ("4,2", 4), ("99", 16), ("", 16), ("0", 16), ("-1", 16), ("x", 16)]
)
def test_the_default_follows_omp_num_threads_and_a_given_number_does_not(machine, monkeypatch, setting, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert [thread_count(n_jobs) for n_jobs in (-1, -2, None, 6)] == [threads, max(1, threads - 1), 1, 6]
