"""Model files that a release wrote, from generated rows. They must open in every later one, so never remake them."""

import json
from pathlib import Path

import numpy as np
import pytest

import talweg
from talweg.saving import container

FOLDER = Path(__file__).parent / "format1"
PREDICTIONS = json.loads((FOLDER / "predictions.json").read_text())


@pytest.mark.parametrize("name", PREDICTIONS)
def test_it_predicts_as_it_did(name):
    model, data = talweg.load(FOLDER / f"{name}.talweg"), PREDICTIONS[name]["data"]
    if isinstance(data, str):
        found = (model.predict_proba if model.classes else model.predict)(FOLDER / data)[:6]
    elif hasattr(model, "classes"):
        found = [[model.predict_proba_one(x)[label] for label in model.classes] for x in data]
    else:
        found = [model.predict_one(x) for x in data]
    np.testing.assert_allclose(found, PREDICTIONS[name]["expected"], rtol=1e-9)
    assert model.summary()


@pytest.mark.parametrize("name", PREDICTIONS)
def test_it_opens_whole(name, tmp_path):
    talweg.load(FOLDER / f"{name}.talweg").save(tmp_path / "again")
    old, new = container.read(FOLDER / f"{name}.talweg"), container.read(tmp_path / "again")
    np.testing.assert_equal((new.kind, new.described, new.arrays), (old.kind, old.described, old.arrays))
