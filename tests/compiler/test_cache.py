import os
import shutil
import subprocess
import sys
from pathlib import Path

import talweg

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
