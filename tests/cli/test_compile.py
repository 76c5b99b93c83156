"""`talweg compile`, and whether its jobs cover the common ones."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import talweg
from talweg.cli import main, warm_up
from talweg.cli.options.compile import PARTS
from talweg.compiler import cache, jit, processor
from talweg.compiler.arguments import describe

SCORE = """
import sys, numpy as np, talweg.blocks.matrix as matrix
print(matrix.take_rows(np.array([[5.0], [6.0]]), np.array([1])).item())
print("numba" in sys.modules)
"""


@pytest.fixture
def called(monkeypatch):
    """The kernels that are called, each with its argument types."""
    seen, call = set(), jit.Kernel.__call__

    def spy(self, *arguments):
        seen.add((self.__module__, self.__qualname__, describe(arguments)))
        return call(self, *arguments)

    monkeypatch.setattr(jit.Kernel, "__call__", spy)
    return seen


def test_the_warm_up_calls_every_kernel_that_common_jobs_call(called, penguins, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.svm").write_text("".join(f"{i % 2} {i % 7 + 1}:1 {i % 5 + 9}:0.5\n" for i in range(500)))
    Path("rows.vw").write_text("".join(f"{i % 2 * 2 - 1} |a x{i % 7} |b y:{i % 5}\n" for i in range(500)))
    header, _, rows = penguins.read_text().partition("\n")
    Path("large.csv").write_text(f"{header}\n{rows * 1400}")
    for command in (
        "fit large.csv --target species",
        "fit DATA --target species -o m",
        "predict m DATA -o p.csv",
        "evaluate m DATA",
        "fit DATA --target body_mass_g --loss gamma --l1-ratio 0.5",
        "fit DATA --target body_mass_g --loss quantile",
        "fit DATA --target sex --text island --weight year",
        "fit DATA --target body_mass_g --model additive -o m",
        "predict m DATA -o p.csv",
        "fit DATA --target species --model additive",
        "fit DATA --target body_mass_g --model additive --loss poisson --exposure year --increasing bill_depth_mm",
        "fit rows.svm",
        "fit rows.vw",
        "stream DATA --target species -o s",
        "predict s DATA -o p.csv",
        "stream rows.vw",
    ):
        assert main([str(penguins) if word == "DATA" else word for word in command.split()]) == 0
    X = np.random.default_rng(1).normal(size=(2000, 40))
    for each in (X, sparse.csr_matrix(X * (X > 1))):
        talweg.LinearClassifier().fit(each, X[:, 0] > X[:, 1] ** 2).predict_proba(each)
        talweg.LinearRegressor(alpha=0.1, l1_ratio=1).fit(each, X[:, 0])
        talweg.path(each, X[:, 0] + X[:, 1] ** 2, alphas=10)
        talweg.path(each[:30], X[:30, 0] > 0, "logistic", alphas=10)
    common = called.copy()
    called.clear()
    for job in [
        ("tables", 0),
        ("tables", 1),
        ("tables", 2),
        ("additive", 0),
        ("streams", 0),
        ("arrays", 0),
        ("arrays", 2),
        ("arrays", 4),
    ]:
        warm_up.run_job(*job)
    assert len(common) > 20
    assert common - called == set()


def test_the_help_lists_the_parts_and_others_are_refused(capsys):
    assert list(PARTS) == list(warm_up.JOBS)
    assert main(["compile", "everything"]) == 2
    assert "choose from tables" in capsys.readouterr().err


def test_built_kernels_run_without_numba_unless_other_code_is_asked_for(tmp_path):
    package = shutil.copytree(Path(talweg.__file__).parent, tmp_path / "talweg", ignore=shutil.ignore_patterns("built"))
    plain = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def imports_numba(**environment):
        ran = subprocess.run([sys.executable, "-c", SCORE], env=plain | environment, capture_output=True, text=True)
        assert ran.stdout.split()[:1] == ["6.0"], ran.stderr
        return ran.stdout.split()[1] == "True"

    level = processor.levels()[0]
    building = {cache.BUILD_FOLDER: str(package / cache.BUILT), cache.BUILD_LEVEL: level}
    assert imports_numba(**building, **processor.switches_for(level))
    assert not imports_numba()
    assert not (tmp_path / "cache").exists()
    assert imports_numba(NUMBA_CPU_NAME="generic")


def test_a_processor_gets_no_level_that_it_cannot_run(monkeypatch):
    every = dict.fromkeys(processor.LEVELS["x86-64-v4"], True)
    for features, levels in [
        (every, ["x86-64-v4", "x86-64-v3", "x86-64-v2"]),
        (every | {"avx512vl": False}, ["x86-64-v3", "x86-64-v2"]),
        (every | {"fma": False}, ["x86-64-v2"]),
        ({"neon": True}, ["this model"]),
    ]:
        monkeypatch.setattr(processor, "features", features.copy)
        monkeypatch.setattr(processor, "exact", lambda: "this model")
        assert processor.levels() == levels
