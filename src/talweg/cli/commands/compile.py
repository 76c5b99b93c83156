"""`talweg compile`."""

import multiprocessing
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, wait

from talweg.blocks.threads import thread_count
from talweg.cli.messages import say
from talweg.cli.status import DONE
from talweg.cli.warm_up import JOBS, run_job
from talweg.compiler.cache import directory
from talweg.errors import InputError, Option

#: Each process takes about half a gigabyte, and more of them would mostly compile the same kernels.
MOST_PROCESSES = 4


def run(parts: Sequence[str] = (), threads: int | None = None) -> int:
    if unknown := [part for part in parts if part not in JOBS]:
        raise InputError(f"{unknown[0]!r} is not a part that can be compiled; choose from {', '.join(JOBS)}")
    if threads is not None and threads < 1:
        raise InputError(Option("threads"), f" must be at least 1, not {threads}")
    if (folder := directory()) is None:
        raise InputError("there is no home folder to keep kernels in; set NUMBA_CACHE_DIR to a folder")
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise InputError(f"{folder} cannot be written; set NUMBA_CACHE_DIR to a folder that can")

    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        os.environ["NUMBA_CACHE_DIR"] = os.path.abspath(chosen)  # the jobs work in other folders
    jobs = [(part, number) for part in JOBS if not parts or part in parts for number in range(len(JOBS[part]))]
    jobs.sort(key=lambda job: job[1])  # neighbours from different parts have fewer kernels in common
    say("compiling what is not yet compiled, which can take a few minutes")
    pool = ProcessPoolExecutor(min(thread_count(threads or -1), MOST_PROCESSES), multiprocessing.get_context("spawn"))
    try:
        started = [pool.submit(run_job, *job) for job in jobs]
        wait(started)  # one job's failure is no reason to go without the others' kernels
        for job in started:
            job.result()
    finally:
        pool.shutdown(cancel_futures=True)
    say(f"done; kernels that did not come with Talweg are in {folder}")
    return DONE
