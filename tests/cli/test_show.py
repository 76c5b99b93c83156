import json

import talweg


def test_show_prints_what_fit_did(run):
    fitted = run("fit penguins.csv --target species --alpha auto --holdout 0.2 -o m").out
    assert run("show m").out == fitted and "held-out fifths" in " ".join(fitted.split()) and "±" in fitted
    full = run("show m --full --against Gentoo --level 0.9 --errors robust").out
    assert full.count("against 'Gentoo'") == 2 and "95%" in full and "Robust" in full


def test_json_is_strict(run):
    run("fit penguins.csv --target body_mass_g --alpha 0 --errors robust -o m")
    found = json.loads(run("show m --json --level 0.5").out, parse_constant=lambda text: 1 / 0)
    assert (found["errors"], found["dispersion"]) == ("robust", talweg.load("m").dispersion)
    assert found["intervals"]["year"] == talweg.load("m").intervals(level=0.5)["year"]


def test_a_model_without_errors_says_why(run):
    run("fit penguins.csv --target sex --l1-ratio 1 -o m")
    assert "L1" in json.loads(run("show m --json").out)["why_no_errors"]
    assert "L1" in run("show m --errors robust", status=2).err
