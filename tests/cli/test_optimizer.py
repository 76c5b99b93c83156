import json

import pytest

FIT = "fit penguins.csv --target species --alpha 0.01 -o m"


@pytest.mark.parametrize("name", ["heavy-ball", "newton", "saga"])
def test_a_named_method_is_certified_at_the_same_optimum(run, name):
    automatic, named = (json.loads(run(f"{FIT} --json --optimizer {each}").out) for each in ("auto", name))
    assert (named["method"], named["converged"]) == (name, True)
    assert named["objective"] == pytest.approx(automatic["objective"], rel=2e-6)


def test_a_method_that_does_not_suit_the_loss_is_refused(run):
    assert "nesterov needs a smooth loss" in run(f"{FIT} --loss hinge --optimizer nesterov", status=2).err


def test_sdca_says_why_a_table_cannot_have_it_and_what_to_use(run):
    said = " ".join(run(f"{FIT} --optimizer sdca", status=2).err.split())
    assert "intercept, which the model of a table or a file always has: use saga" in said
