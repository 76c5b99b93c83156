import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def frame():
    """Sorted by its labels, which is the worst order for blocks."""
    rng, n = np.random.default_rng(0), 30_000
    frame = pd.DataFrame(rng.normal(size=(n, 4)) * [1, 100, 0.01, 1] + [0, 500, 0, 0], columns=list("abcd"))
    signal = frame["a"] - frame["b"] / 100 + 5 + rng.normal(size=n)
    frame = frame.assign(town=rng.choice(list("pqr"), n), w=rng.integers(0, 4, n), y=signal)
    return frame.assign(kind=np.digitize(signal, [-1, 1]), up=signal > 0).sort_values("y", ignore_index=True)


@pytest.fixture(scope="session")
def files(frame, tmp_path_factory):
    """Each is over 2 MiB, so that a cluster reads it in two pieces."""
    folder = tmp_path_factory.mktemp("files")
    frame.to_csv(folder / "d.csv", index=False)
    frame.to_parquet(folder / "d.parquet", row_group_size=7000)
    frame.to_json(folder / "d.jsonl", orient="records", lines=True)
    rows = list(frame.itertuples())
    (folder / "d.vw").write_text("".join(f"{r.up:d} {r.w} |n a:{r.a} b:{r.b} d:{r.d} |t {r.town}\n" for r in rows))
    (folder / "d.svm").write_text("".join(f"{r.up:d} 1:{r.a} 2:{r.b} 3:{r.c} {5 + r.Index % 50}:{r.d}\n" for r in rows))
    return folder


@pytest.fixture(scope="session")
def agree():
    def agree(result, expected):
        """Both are proved, and each objective is above the other's bound."""
        assert result.converged and expected.converged
        assert -expected.gap - 1e-13 <= result.objective - expected.objective <= result.gap + 1e-13

    return agree
