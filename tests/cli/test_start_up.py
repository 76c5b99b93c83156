"""What a fresh process imports, which decides how soon it starts."""

import subprocess
import sys
from pathlib import Path

import talweg


def imported_by(*commands):
    program = (
        f"import sys; sys.path.insert(0, {str(Path(talweg.__file__).parents[1])!r})\n"
        "from talweg.cli import main\n"
        f"assert not any(main(command.split()) for command in {commands!r})\n"
        "print(*sys.modules)"
    )
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return set(ran.stdout.splitlines()[-1].split())


def test_help_imports_nothing_heavy():
    assert not imported_by("--help", "fit --help") & {"numpy", "numba", "pyarrow"}


def test_a_csv_needs_neither_pandas_nor_scikit_learn():
    modules = imported_by(
        "fit penguins.csv --target sex --class-weight balanced --na x -o m",
        "predict m penguins.csv --keep year",
        "evaluate m penguins.csv",
    )
    assert "pyarrow" in modules
    assert not modules & {"pandas", "sklearn", "scipy.sparse", "scipy.linalg"}


def test_a_run_that_compiles_nothing_does_not_import_numba():
    commands = "fit penguins.csv --target species -o m", "stream penguins.csv --target species"
    imported_by(*commands)
    assert "numba" not in imported_by(*commands)
    unused = {"numpy.random", "xml.etree", "talweg.tabular.model.fitted", "talweg.cli.answers"}
    assert not imported_by(commands[1]) & unused
