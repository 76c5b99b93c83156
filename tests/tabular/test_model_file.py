import errno
import json
import os
import pickle

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import talweg
from talweg import InputError


@pytest.fixture(scope="module")
def model(penguins):
    return talweg.fit(penguins, "species", alpha=0.01)


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "m.talweg")
    return tmp_path / "m.talweg"


def parts(path):
    with safetensors.safe_open(path, framework="np") as file:
        return safetensors.numpy.load_file(path), file.metadata()


def test_a_loaded_model_is_the_saved_one(model, path, penguins):
    loaded = talweg.load(path)
    assert np.array_equal(loaded.predict_proba(penguins), model.predict_proba(penguins))
    assert (loaded.result, loaded.summary()) == (model.result, model.summary())


def test_an_unproved_gap_survives_as_strict_json(tmp_path):
    data = {"x": [1, 2, 3, 4], "y": [False, False, True, True]}
    with pytest.warns(talweg.ConvergenceWarning):
        model = talweg.fit(data, "y", alpha=0)
    model.save(tmp_path / "m")
    json.loads(parts(tmp_path / "m")[1]["model"], parse_constant=pytest.fail)
    loaded = talweg.load(tmp_path / "m")
    assert (loaded.result, repr(loaded.classes)) == (model.result, "(False, True)")


@pytest.mark.parametrize("kept", [0, 0.002, 0.5, 0.9999])
def test_a_truncated_file(path, kept):
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match="cut short"):
        talweg.load(path)


@pytest.mark.parametrize(
    "content", [b"a,b\n1,2\n3,4\n", pickle.dumps({"coef": [1.0]}), safetensors.numpy.save({"w": np.ones(2)})]
)
def test_a_foreign_file(write, content):
    with pytest.raises(InputError, match="not a Talweg model"):
        talweg.load(write(content))


def test_a_newer_format(path):
    safetensors.numpy.save_file({"other": np.ones(1)}, path, parts(path)[1] | {"format_version": "2"})
    with pytest.raises(InputError, match=r"newer format, version 2.*Upgrade"):
        talweg.load(path)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda arrays, model: arrays.update(coef=arrays["coef"][:, 1:].copy()),
        lambda arrays, model: arrays.update(coef=arrays["coef"] + 1e-9),
        lambda arrays, model: arrays.update(intercept=arrays["intercept"] * np.nan),
        lambda arrays, model: arrays.pop("intercept"),
        lambda arrays, model: model.pop("encoding"),
        lambda arrays, model: model["target"].update(loss="squared"),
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
    arrays, metadata = parts(path)
    described = json.loads(metadata["model"])
    spoil(arrays, described)
    safetensors.numpy.save_file(arrays, path, metadata | {"model": json.dumps(described)})
    with pytest.raises(InputError, match="damaged"):
        talweg.load(path)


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
