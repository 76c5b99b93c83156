"""Model files that a release wrote, from generated rows. They must open in every later one, so never remake them."""

import json
from pathlib import Path

import numpy as np
import pytest
from released.cases import members, refused_or, result_fields
from released.records import Prose, assert_matches

import talweg

FOLDER = Path(__file__).parent / "format1"
PREDICTIONS = json.loads((FOLDER / "predictions.json").read_text())


def predictions(model, data):
    if isinstance(data, str):
        return (model.predict_proba if model.classes else model.predict)(FOLDER / data)[:6]
    if hasattr(model, "classes"):
        return [[model.predict_proba_one(x)[label] for label in model.classes] for x in data]
    return [model.predict_one(x) for x in data]


def facts(model, data):
    """Every public attribute, with the numbers and names of the summary."""
    found = {"summary": Prose(model.summary()), "classes": getattr(model, "classes", None)}
    if not isinstance(data, str):
        found |= members(model, "rows measures")
        for x in data:
            model.learn_one(x, model.classes[0] if found["classes"] else 2.0)
        return found | {"after learning": predictions(model, data)}
    found["evaluate"] = model.evaluate(FOLDER / data)
    if not hasattr(model, "coefficients"):
        return found | members(model, "measures")
    found |= members(model, "coefficients dispersion holdout")
    return found | {"result": result_fields(model.result), "intervals": refused_or(model.intervals)}


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", PREDICTIONS)
def test_it_opens_whole_and_predicts_as_it_did(name, saved_again, tmp_path):
    model, data = talweg.load(FOLDER / f"{name}.talweg"), PREDICTIONS[name]["data"]
    if saved_again:
        model.save(tmp_path / "again")
        model = talweg.load(tmp_path / "again")
    np.testing.assert_allclose(predictions(model, data), PREDICTIONS[name]["expected"], rtol=1e-9)
    assert_matches(facts(model, data), json.loads((FOLDER / "facts.json").read_text(encoding="utf-8"))[name], name)
