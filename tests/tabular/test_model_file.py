import errno
import json
import os
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

import talweg
from talweg import InputError
from talweg.saving import container


@pytest.fixture(scope="module")
def model(penguins):
    return talweg.fit(penguins, "species", alpha=0.01)


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "m.talweg")
    return tmp_path / "m.talweg"


def test_a_loaded_model_is_the_saved_one(model, path, penguins):
    loaded = talweg.load(path)
    assert np.array_equal(loaded.predict_proba(penguins), model.predict_proba(penguins))
    assert (loaded.result, loaded.summary()) == (model.result, model.summary())


def test_an_unproved_gap_survives_as_strict_json(tmp_path):
    data = {"x": [1, 2, 3, 4], "y": [False, False, True, True]}
    with pytest.warns(talweg.ConvergenceWarning):
        model = talweg.fit(data, "y", alpha=0)
    model.save(tmp_path / "m")
    json.loads(safetensors.numpy.load_file(tmp_path / "m")["description"].tobytes(), parse_constant=pytest.fail)
    loaded = talweg.load(tmp_path / "m")
    assert (loaded.result, repr(loaded.classes)) == (model.result, "(False, True)")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda arrays, model: arrays.update(coef=arrays["coef"][:, 1:].copy()),
        lambda arrays, model: arrays.update(intercept=arrays["intercept"] * np.nan),
        lambda arrays, model: arrays.pop("intercept"),
        lambda arrays, model: model.pop("encoding"),
        lambda arrays, model: model["target"]["loss"].update(name="squared"),
        lambda arrays, model: model["target"].update(labels=["a", "a", "b"]),
        lambda arrays, model: model["target"].update(labels=["a", "b"]),
        lambda arrays, model: model["result"].update(status="fine"),
        lambda arrays, model: model["encoding"]["columns"][0].update(levels=["a", "a", "b"]),
        lambda arrays, model: model["encoding"]["columns"][0].update(kind="text"),
        lambda arrays, model: model["encoding"]["columns"][1].update(scale=0),
        lambda arrays, model: model["encoding"]["columns"][1].update(mean="1"),
    ],
)
def test_inconsistent_contents(path, spoil):
    file = container.read(path)
    spoil(file.arrays, file.description)
    container.write(path, file.kind, file.description, file.arrays)
    with pytest.raises(InputError, match="damaged"):
        talweg.load(path)


def test_a_field_with_a_default_may_be_absent(model, path, penguins):
    file = container.read(path)
    del file.description["result"]["search"], file.description["encoding"]["interactions"]
    container.write(path, file.kind, file.description, file.arrays)
    assert np.array_equal(talweg.load(path).predict_proba(penguins), model.predict_proba(penguins))


def test_a_model_that_loading_would_refuse_is_not_written(model, write):
    path = write("earlier")
    with pytest.raises(InputError, match=r"cannot be saved.*not all finite"):
        replace(model, intercept=model.intercept * np.inf).save(path)
    assert path.read_text() == "earlier"


def test_a_full_disk_leaves_the_earlier_file(model, write, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = write("earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*data\.csv"):
        model.save(path)
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "earlier")


def test_saving_keeps_a_link_and_the_permissions(model, write):
    path = write("earlier")
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    model.save(link)
    assert (talweg.load(path).result, path.stat().st_mode & 0o777) == (model.result, 0o600)
