"""Held-out accuracy of `talweg fit --text`, with no other tuning, over five shuffled 80/20 splits.

    python benchmarks/sms_spam.py SMSSpamCollection[.gz]

The file is the SMS Spam Collection of Almeida and Gómez Hidalgo: a label, a tab and a message on each line.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from made_files import timed


def main(path):
    lines, scores = pa.input_stream(path).read().splitlines(), []
    with tempfile.TemporaryDirectory() as folder:
        train, test, model = (Path(folder) / name for name in ("train", "test", "model"))
        for seed in range(5):
            order = np.random.default_rng(seed).permutation(len(lines))
            for file, rows in zip((test, train), np.split(order, [len(lines) // 5]), strict=True):
                file.write_bytes(b"".join(lines[i] + b"\n" for i in rows))
            command = sys.executable, "-m", "talweg"
            timed(*command, "fit", train, "--target=c1", "--text=c2", "--quote=none", "-o", model)
            scores.append(json.loads(timed(*command, "evaluate", model, test, "--quote=none", "--json")[0])["accuracy"])
    print(*(f"{score:.2%}" for score in scores), f"mean {np.mean(scores):.2%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
