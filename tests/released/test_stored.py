"""What a release stored opens in every later one, and behaves as it did. Never remake a fixture or loosen a record."""

import pickle

import pytest
from released.cases import FOLDER, GROUPS, cases, expected, pytorch, stored
from released.cases.streams import STREAMS
from released.records import Prose, assert_matches, recorded

import talweg


def check(thing, group, name):
    assert_matches(cases(group)[name].behaviour(thing), expected(group)[name], f"{group}/{name}")


def unpickled(group, name):
    return pickle.loads((FOLDER / group / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize(("group", "name"), stored(".pickle"))
def test_a_pickle_behaves_as_it_did(group, name):
    check(unpickled(group, name), group, name)


@pytest.mark.parametrize(("group", "name"), stored(".pickle"))
def test_a_pickle_can_be_pickled_again(group, name):
    check(pickle.loads(pickle.dumps(unpickled(group, name))), group, name)


@pytest.mark.parametrize(("group", "name"), stored(".talweg"))
def test_a_model_file_behaves_as_it_did(group, name):
    check(talweg.load(FOLDER / group / f"{name}.talweg"), group, name)


@pytest.mark.parametrize("source", ["file", "pickle"])
@pytest.mark.parametrize(("group", "name"), stored(".talweg"))
def test_a_model_can_be_saved_again(group, name, source, tmp_path):
    model = talweg.load(FOLDER / group / f"{name}.talweg") if source == "file" else unpickled(group, name)
    model.save(tmp_path / "again.talweg")
    check(talweg.load(tmp_path / "again.talweg"), group, name)


@pytest.mark.parametrize("name", STREAMS)
def test_a_checkpoint_resumes_as_it_did(name):
    found = STREAMS[name].resumed(FOLDER / "streams" / f"{name}.talweg")
    assert_matches(found, expected("streams")[name]["resumed"], name)


@pytest.mark.parametrize(("group", "name"), stored(".pt"))
def test_an_optimizer_goes_on_from_its_state(group, name, tmp_path):
    optimizer = pytorch.load_state(name, FOLDER / group / f"{name}.pt")
    pytorch.save_state(optimizer, tmp_path / "again.pt")
    check(optimizer, group, name)
    check(pytorch.load_state(name, tmp_path / "again.pt"), group, name)


@pytest.mark.parametrize("group", GROUPS)
def test_every_case_is_recorded_and_every_file_is_tested(group):
    assert cases(group).keys() == expected(group).keys()
    files = {name + suffix for name, case in cases(group).items() for suffix in case.suffixes}
    assert {path.name for path in (FOLDER / group).iterdir()} == files | {"expected.json"}


@pytest.mark.parametrize(
    "change",
    [
        {"values": [1.0, 2.00000002]},
        {"values": [1.0]},
        {"labels": {}},
        {"labels": {"first": "no"}},
        {"text": Prose("Read 161 rows of 'town', with the loss 0.2531")},
        {"text": Prose("Read 160 rows of 'town', with the loss 0.2534")},
        {"text": Prose("Read 160 rows, with the loss 0.2531")},
    ],
)
def test_the_comparison_notices_a_change_of_fact_but_not_of_wording(change):
    original = {"values": [1.0, 2.0], "labels": {"first": "yes"}}
    record = recorded(original | {"text": Prose("Read 160 rows of 'town', with the loss 0.2531")})
    reworded = original | {"text": Prose("town: loss 0.25312 over 160 rows"), "added": 1}
    assert_matches(reworded, record)
    with pytest.raises(AssertionError):
        assert_matches(reworded | change, record)
