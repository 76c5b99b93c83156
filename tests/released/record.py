"""Store the cases that have no fixture yet, with what they do. It never replaces a fixture or a record.

Run it from `tests`, with the release installed: `python -m released.record [GROUP ...]`.
"""

import contextlib
import json
import pickle
import shutil
import sys
import tempfile

from released import inputs
from released.cases import FOLDER, GROUPS, cases, expected
from released.cases.pytorch import save_state
from released.records import recorded

WRITERS = {
    ".pickle": lambda thing, path: path.write_bytes(pickle.dumps(thing)),
    ".talweg": lambda thing, path: thing.save(path),
    ".pt": save_state,
}


def record(group):
    index = FOLDER / group / "expected.json"
    index.parent.mkdir(exist_ok=True)
    records = expected(group) if index.exists() else {}
    for name, case in cases(group).items():
        if name in records:
            continue
        paths = [index.with_name(name + suffix) for suffix in case.suffixes]
        if any(path.exists() for path in paths):
            raise FileExistsError(f"{group}/{name} is already stored, but has no record")
        thing = case.make()
        for path in paths:
            WRITERS[path.suffix](thing, path)
        # The original is asked, not a copy that was read back, so the record also shows what storing loses.
        records[name] = recorded(case.behaviour(thing))
        lines = (f"{json.dumps(key)}: {json.dumps(each, ensure_ascii=False)}" for key, each in records.items())
        index.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
        print(f"recorded {group}/{name}", flush=True)


def main(groups):
    if not inputs.FOLDER.exists():
        inputs.write()
    # Models remember the paths of their data, so they are made beside a copy of it.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(inputs.FOLDER, folder, dirs_exist_ok=True)
        for group in groups:
            record(group)


if __name__ == "__main__":
    main(sys.argv[1:] or GROUPS)
