"""What a spelling costs: `talweg fit` on one generated table, saved plainly and as spreadsheets save it.

    python benchmarks/spellings.py FOLDER [--rows 2000000] [--only NAME ...]

The table has a date, two categories and six amounts, of which nearly all are distinct. With `--times` each date has a
time of day, so that most of those are distinct too. Files are written to FOLDER, and used again if they are there.
"""

import argparse
import sys
from pathlib import Path

from made_files import timed

#: The separator, the layout of dates, and how an amount of 1234.5 is written.
STYLES = {
    "plain": (",", "%Y-%m-%d", "1234.50"),
    "commas": (";", "%Y-%m-%d", "1234,50"),
    "day-first": (",", "%d/%m/%Y", "1234.50"),
    "german": (";", "%d.%m.%Y", "1.234,50 €"),
}


def generate(path, style, rows, clock):
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    sep, layout, example = STYLES[style]
    rng, rows = np.random.default_rng(0), int(rows)
    amounts = rng.normal(0, 20_000, (6, rows))
    when = np.datetime64("2023-01-01T00:00:00") + np.sort(rng.integers(0, 2 * 365 * 86_400, rows))
    columns = {"when": pc.strftime(pa.array(when), layout + clock)}
    columns |= {f"of{n}": np.char.add("level", rng.integers(0, n, rows).astype(str)) for n in (5, 200)}
    marks = str.maketrans(".,", ",." if "," in example else ".,")
    pattern = "{:,.2f} €" if "€" in example else "{:.2f}"
    columns |= {f"x{j}": [pattern.format(x).translate(marks) for x in each.tolist()] for j, each in enumerate(amounts)}
    columns["y"] = (amounts.sum(axis=0) / 40_000 > rng.logistic(size=rows)).astype(int)
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(delimiter=sep, quoting_style="none"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--times", action="store_true")
    parser.add_argument("--only", nargs="+", choices=STYLES, default=list(STYLES))
    parser.add_argument("--runs", type=int, default=2, help="the quickest counts")
    given = parser.parse_args()
    print("| Style | MB | Seconds | Over the first |\n|---|---|---|---|")
    first = 0.0
    for style in given.only:
        path = given.folder / f"{style}{given.rows}{'-times' * given.times}.csv"
        if not path.exists():
            timed(sys.executable, __file__, "generate", path, style, given.rows, " %H:%M:%S" * given.times)
        if given.runs:
            fit = (sys.executable, "-m", "talweg", "fit", path, "--target", "y", "-o", given.folder / "model")
            seconds = min(timed(*fit)[1] for _ in range(given.runs))
            first = first or seconds
            print(f"| {style} | {path.stat().st_size / 1e6:.0f} | {seconds:.1f} | {seconds / first:.2f} |", flush=True)


if __name__ == "__main__":
    generate(*sys.argv[2:]) if sys.argv[1:2] == ["generate"] else main()
