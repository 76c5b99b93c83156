import json
import pickle
import zlib
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import talweg
from talweg import InputError
from talweg.saving import container
from talweg.saving.migrations import FORMAT_VERSION

RELEASED = Path(__file__).parent.parent / "released" / "format1"
#: A model of each kind.
MODELS = ["claims.talweg", "online-classes.talweg", "stream.talweg"]


@pytest.fixture
def path(tmp_path):
    talweg.load(RELEASED / MODELS[0]).save(tmp_path / "model")
    return tmp_path / "model"


def metadata_of(path):
    with safetensors.safe_open(path, framework="np") as file:
        return file.metadata()


@pytest.mark.parametrize("name", MODELS)
def test_no_flipped_bit_loads(name, tmp_path):
    """Every bit of the header, and a bit of every later byte."""
    path = tmp_path / "model"
    talweg.load(RELEASED / name).save(path)
    content = path.read_bytes()
    header_end = 8 + int.from_bytes(content[:8], "little")
    with path.open("r+b", buffering=0) as file:
        for position, byte in enumerate(content):
            for bit in range(8) if position < header_end else [position % 8]:
                file.seek(position)
                file.write(bytes([byte ^ 1 << bit]))
                with pytest.raises(InputError):
                    talweg.load(path)
            file.seek(position)
            file.write(bytes([byte]))
    assert talweg.load(path).summary()


@pytest.mark.parametrize("name", MODELS)
def test_a_model_always_saves_to_the_same_bytes(name, tmp_path):
    model, contents = talweg.load(RELEASED / name), set()
    for _ in range(5):
        model.save(tmp_path / "model")
        contents.add((tmp_path / "model").read_bytes())
        model = talweg.load(tmp_path / "model")
    assert len(contents) == 1


def test_the_file_is_as_the_manual_describes_it(path):
    metadata, arrays = metadata_of(path), safetensors.numpy.load_file(path)
    assert (metadata["format"], metadata["format_version"], metadata["kind"]) == ("talweg", "2", "table")
    assert json.loads(arrays["description"].tobytes())["target"]["loss"]["kind"] == "loss"
    blank = path.read_bytes().replace(metadata["checksum"].encode(), b"00000000", 1)
    assert int(metadata["checksum"], 16) == zlib.crc32(blank)


def test_a_description_may_be_longer_than_any_header(tmp_path):
    levels = ["x" * (container.MAX_HEADER_BYTES + 1)]
    container.write(tmp_path / "model", "table", levels, {})
    is_whole = container.read(tmp_path / "model").description == levels
    (tmp_path / "model").unlink()
    assert is_whole


def test_a_header_that_could_not_be_read_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(container, "MAX_HEADER_BYTES", 1000)
    with pytest.raises(InputError, match="too many"):
        container.write(tmp_path / "model", "table", {}, {f"part{i}": np.ones(1) for i in range(100)})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("kept", [0, 0.002, 0.02, 0.5, 0.9999])
def test_a_truncated_file(path, kept, released):
    content = (RELEASED / MODELS[0] if released else path).read_bytes()
    path.write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match="cut short"):
        talweg.load(path)


def test_the_checksum_of_format_1_is_still_checked(path):
    content = bytearray((RELEASED / MODELS[0]).read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="checksum"):
        talweg.load(path)


@pytest.mark.parametrize(
    "content",
    [
        b"a,b\n1,2\n3,4\n",
        pickle.dumps({"coef": [1.0]}),
        safetensors.numpy.save({"w": np.ones(2)}),
        safetensors.numpy.save({"w": np.ones(2)}, {"format": "pt"}),
    ],
    ids=["csv", "pickle", "safetensors", "safetensors with metadata"],
)
def test_a_foreign_file(path, content):
    path.write_bytes(content)
    with pytest.raises(InputError, match="not a Talweg model"):
        talweg.load(path)


@pytest.mark.parametrize(
    ("version", "message"),
    [(FORMAT_VERSION + 1, r"newer format, version \d+.*Upgrade"), (0, "damaged"), ("x", "damaged")],
)
def test_a_format_that_is_not_known(path, version, message):
    safetensors.numpy.save_file({"other": np.ones(1)}, path, metadata_of(path) | {"format_version": str(version)})
    with pytest.raises(InputError, match=message):
        talweg.load(path)
