"""Options in messages are flags for the command's users, and keyword arguments for Python's."""

import shlex

import pytest

from talweg.cli.messages import reporting
from talweg.cli.options import parser
from talweg.cli.spelling import as_flag
from talweg.errors import Option
from talweg.wording import notes


@pytest.mark.parametrize(
    ("option", "flag"),
    [
        (Option("max_categories"), "--max-categories"),
        (Option("header", True), "--header"),
        (Option("header", False), "--no-header"),
        (Option("skip", 0), "--skip 0"),
        (Option("l1_ratio", 0.5), "--l1-ratio 0.5"),
        (Option("date_format", "%d/%m/%Y"), "--date-format %d/%m/%Y"),
        (Option("sep", ";"), "--sep ';'"),
        (Option("names", ["a", "b"]), "--names a,b"),
        (Option("reference", {"town": "Le Mans"}), "--reference 'town=Le Mans'"),
    ],
)
def test_an_option_is_spelled_as_its_flag(option, flag):
    assert as_flag(option) == flag


@pytest.mark.parametrize("name", ["zip code", "it's", "$HOME", "-x", "a;b"])
def test_advice_can_be_pasted_into_a_shell(name):
    words = shlex.split(as_flag(Option("target", name)))
    assert parser().parse_args(["fit", "data.csv", *words]).target == name


def test_a_note_spells_its_options_for_each_reader(capsys, caplog):
    with reporting():
        notes.warning("%d%% are blank: give %s", 5, Option("header", False))
    assert "note: 5% are blank: give --no-header" in capsys.readouterr().err
    assert caplog.messages == ["5% are blank: give header=False"]
