"""The build backend: Hatchling, with a hook that runs `talweg compile` and puts the kernels in the wheel.

TALWEG_KERNELS lists the levels of processor to build for, such as "x86-64-v4 x86-64-v3", or is "none". By default it is
this machine's own. An editable install builds nothing, since its source will change.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path
from typing import Any
from unittest import mock

from hatchling.build import build_editable, build_sdist, build_wheel, get_requires_for_build_editable  # noqa: F401
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parents[1]


def chosen_levels() -> list[str]:
    return os.environ.get("TALWEG_KERNELS", "").split()


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    """Compiling runs Talweg, so it needs what Talweg needs."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return [] if chosen_levels() == ["none"] else project["dependencies"]


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Any = None) -> str:
    """Without this, pip would compile a whole wheel only to read what it depends on."""
    with (
        mock.patch.dict(os.environ, TALWEG_KERNELS="none"),
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(Path(folder, build_wheel(folder))) as wheel,
    ):
        names = [name for name in wheel.namelist() if ".dist-info/" in name and not name.endswith("/RECORD")]
        wheel.extractall(metadata_directory, names)
    return names[0].partition("/")[0]


class KernelsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.folder = tempfile.TemporaryDirectory()
        if version == "editable" or chosen_levels() == ["none"]:
            return
        paths = filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")])
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        environment["PYTHONPATH"] = os.pathsep.join(paths)
        if subprocess.run([sys.executable, __file__, self.folder.name], env=environment).returncode:
            self.app.display_warning("Not every kernel could be built. The rest will compile when they are first used.")
        build_data["force_include"][self.folder.name] = "talweg/built"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.folder.cleanup()


def compile_into(folder: str) -> None:
    """It runs in a process of its own, so that no failure of the compiler can stop the build."""
    from talweg.compiler import cache, processor

    for level in chosen_levels() or processor.levels()[:1]:
        if level not in processor.levels():
            sys.exit(f"this processor cannot build for {level}, since the kernels are run as they are built")
        chosen = {cache.BUILD_FOLDER: folder, cache.BUILD_LEVEL: level} | processor.switches_for(level)
        subprocess.run([sys.executable, "-m", "talweg", "compile"], env=os.environ | chosen, check=True)


if __name__ == "__main__":
    compile_into(sys.argv[1])
