"""2 GB files fitted in memory, within 512 MB, on a Dask cluster, and on one that loses a worker.

    python benchmarks/large_files.py FOLDER [csv] [libsvm]

The files are written to FOLDER, and used again if they are there.
"""

import json
import logging
import os
import signal
import sys
import time

from made_files import made, timed

FILES = {"csv": {"target": "y"}, "libsvm": {"alpha": 1e-6}}


def by_command(path, options):
    flags = [f"--{name}={value}" for name, value in options.items()]
    output, seconds, peak = timed(sys.executable, "-m", "talweg", "fit", path, "--json", *flags)
    return json.loads(output) | {"total": seconds, "peak": f"{peak:,.0f} MB"}


def on_cluster(path, options, kill):
    import talweg
    from talweg.blocks.cluster import connected

    with connected("local") as client:
        victims, progress = list(client.run(os.getpid).values())[:kill], logging.getLogger("talweg.progress")

        def watch(record):
            if victims and record.getMessage().startswith("fitting: epoch 2"):
                os.kill(victims.pop(), signal.SIGKILL)

        progress.setLevel(logging.INFO)
        progress.addFilter(watch)
        began = time.perf_counter()
        result = talweg.fit(path, cluster=client, **options).result
        progress.removeFilter(watch)
    assert not victims, "the fit ended before a worker was killed"
    return vars(result) | {"converged": result.converged, "total": time.perf_counter() - began, "peak": ""}


def main(folder, *kinds):
    options = {kind: FILES[kind] for kind in kinds or FILES}
    paths = {kind: made(folder, f"large.{kind}", 2e9) for kind in options}
    found = {kind: {} for kind in options}
    # Commands go first: a child's peak memory starts from its parent's.
    for kind, path in paths.items():
        by_command(made(folder, f"small.{kind}", 1), options[kind])  # compiles
        found[kind]["in memory"] = by_command(path, options[kind] | {"memory": "100GB"})
        found[kind]["--memory 512MB"] = by_command(path, options[kind] | {"memory": "512MB"})
    for kind, path in paths.items():
        found[kind]["Dask"] = on_cluster(path, options[kind], kill=0)
        found[kind]["Dask, a worker killed"] = on_cluster(path, options[kind], kill=1)
    for kind, runs in found.items():
        base = runs["in memory"]
        print(f"\n{kind}: {base['rows']:,} rows, {base['features']:,} features, objective {base['objective']:.9f}")
        print("| Run | Seconds | Of which solving | Peak memory | Gap | Objective − in-memory | Agrees |")
        for name, run in runs.items():
            excess = run["objective"] - base["objective"]
            agrees = run["converged"] and -base["gap"] <= excess <= run["gap"]
            times = f"{run['total']:.0f} | {run['seconds']:.1f}"
            print(f"| {name} | {times} | {run['peak']} | {run['gap']:.1e} | {excess:.1e} | {agrees} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
