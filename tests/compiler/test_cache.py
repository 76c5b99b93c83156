import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import talweg
from talweg.compiler import cache as kernel_cache
from talweg.compiler.machine_code import MachineCode

PROGRAM = """
import logging
logging.basicConfig(level=logging.INFO)
import numpy as np
import talweg.glm.predict
logging.info("imported")
print(talweg.glm.predict.linear_scores(np.ones((1, 2)), np.array([[2.0, 3.0]]), np.ones(1)).item())
"""


def start(cache, program=PROGRAM, **environment):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)} | environment
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", program], env=environment, **pipes)


def compiled_anything(process, answer="6.0"):
    output, log = process.communicate()
    assert output.strip() == answer, log
    assert log.startswith("INFO:root:imported")
    return "compiling" in log


def test_two_first_runs_at_once_leave_nothing_to_compile(tmp_path):
    together = [start(tmp_path), start(tmp_path)]
    assert True in [compiled_anything(process) for process in together]
    assert not compiled_anything(start(tmp_path))
    (usual := tmp_path / "usual").touch()
    assert {path.stat().st_mode for path in tmp_path.rglob("*.kernel")} == {usual.stat().st_mode}
    assert compiled_anything(start(tmp_path, NUMBA_OPT="0"))


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    assert compiled_anything(start(tmp_path / "file"))


def test_an_edit_to_a_callee_in_another_file_is_noticed_even_if_it_came_during_a_run(tmp_path):
    copy = shutil.copytree(Path(talweg.__file__).parent, tmp_path / "talweg")
    products, edited = copy / "kernels" / "products.py", tmp_path / "edited"
    edited.write_bytes(products.read_bytes().replace(b"z0 + w[d]", b"z0 + 10 * w[d]"))
    editing = PROGRAM.replace("print(", f"import os; os.replace({str(edited)!r}, {str(products)!r}); print(")
    assert compiled_anything(start(tmp_path / "cache", editing, PYTHONPATH=str(tmp_path)))
    assert compiled_anything(start(tmp_path / "cache", PYTHONPATH=str(tmp_path)), "15.0")


def test_a_damaged_kernel_is_compiled_again_and_replaced(tmp_path):
    assert compiled_anything(start(tmp_path))
    for path in tmp_path.rglob("*.kernel"):
        content = bytearray(path.read_bytes())
        content[len(content) // 8] ^= 1
        path.write_bytes(content)
    assert compiled_anything(start(tmp_path))
    assert not compiled_anything(start(tmp_path))


def test_no_damaged_file_is_even_unpickled(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    kept, other = (kernel_cache.KernelCache(f"talweg.kernels.{name}") for name in ("one", "other"))
    code = MachineCode((bytes(range(256)) * 4,), "entry", ())
    kept.write("()", [], code)
    [path] = tmp_path.rglob("*.kernel")
    content = path.read_bytes()
    assert kept.read("()", []) == code

    monkeypatch.setattr(kernel_cache, "pickle", None)
    flipped = [content[:i] + bytes([content[i] ^ 1 << i % 8]) + content[i + 1 :] for i in range(0, len(content), 29)]
    for damaged in [*flipped, b"", content[:32], content[:-1], content + b"\0", bytes(len(content))]:
        path.write_bytes(damaged)
        assert kept.read("()", []) is None
    path.with_name(other.file_name("()", [])).write_bytes(content)
    assert other.read("()", []) is None


def test_a_full_disk_leaves_no_part_of_a_kernel(tmp_path):
    pytest.importorskip("resource")
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))" + PROGRAM
    assert compiled_anything(start(tmp_path, limited, PYTHONDONTWRITEBYTECODE="1"))
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_the_cache_follows_the_source_in_a_zip(tmp_path):
    package = Path(talweg.__file__).parent

    def zipped(factor):
        with zipfile.ZipFile(tmp_path / "talweg.zip", "w") as archive:
            for path in package.rglob("*.py"):
                source = path.read_bytes().replace(b"z0 + w[d]", b"z0 + %d * w[d]" % factor)
                archive.writestr(path.relative_to(package.parent).as_posix(), source)
        return start(tmp_path / "cache", PYTHONPATH=str(tmp_path / "talweg.zip"))

    assert compiled_anything(zipped(1))
    assert not compiled_anything(zipped(1))
    assert compiled_anything(zipped(2), "7.0")


def test_a_user_with_no_home_gets_no_folder_named_tilde(tmp_path, monkeypatch):
    pytest.importorskip("pwd")
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    assert compiled_anything(start("", "import pwd; pwd.getpwuid = {}.__getitem__" + PROGRAM))
    assert not list(tmp_path.iterdir())
