import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def made():
    """A table with a curve, a long tail, a pair and two useless columns; its true scores; and a source of noise."""

    def made(rows=3000, seed=0):
        random = np.random.default_rng(seed)
        table = pd.DataFrame(
            {
                "a": random.uniform(-2, 2, rows),
                "b": random.lognormal(size=rows),
                "c": random.choice(list("pqrs"), rows),
                "useless": random.normal(size=rows),
                "id": np.char.add("i", random.integers(0, 300, rows).astype(str)),
            }
        )
        score = np.sin(2 * table.a) + np.log(table.b) / 2 + 0.7 * table.a * (table.c == "p")
        return table, score.to_numpy(), random

    return made
