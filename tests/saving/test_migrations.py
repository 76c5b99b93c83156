"""Each migration on small descriptions. tests/released opens whole files."""

import pytest

from talweg.saving import components, migrations
from talweg.saving.migrations import from_format_1


@pytest.mark.parametrize(("loss", "parameters"), [("huber", {"delta": 0.6}), ("poisson", {})])
def test_a_table_of_format_1(loss, parameters):
    model = {
        "target": {"loss": loss, "power": 1.5, "quantile": 0.5, "delta": 0.6, "labels": ["inf"]},
        "result": {"objective": 2.0, "gap": "inf"},
        "training": {"test": [{"name": "loss", "value": 1.0, "guessing": "inf"}]},
    }
    from_format_1("table", model, {})
    assert model == {
        "target": {"loss": {"kind": "loss", "name": loss, "parameters": parameters}, "labels": ["inf"]},
        "result": {"objective": 2.0, "gap": {"float": "inf"}},
        "training": {"test": [{"name": "loss", "value": 1.0, "baseline": {"float": "inf"}}]},
    }


def test_a_stream_of_format_1():
    optimizer = {"type": "AveragedSGD", "rate": {"type": "Constant", "rate": 0.1}}
    recipe = {"type": "Recipe", "loss": {"type": "SquaredHinge", "smoothing": 0.0}, "optimizer": optimizer, "alpha": 0}
    model = {"recipe": recipe, "bookmark": {"rows": 3}, "options": {"class_weight": {"type": 2.0}}}
    from_format_1("stream", model, {})
    rate = {"kind": "schedule", "name": "constant", "parameters": {"rate": 0.1}}
    assert model == {
        "learner": {
            "loss": {"kind": "loss", "name": "squared_hinge", "parameters": {}},
            "optimizer": {"kind": "method", "name": "averaged-sgd", "parameters": {"rate": rate}},
            "alpha": 0,
        },
        "position": {"rows": 3},
        "options": {"class_weight": {"type": 2.0}},
    }


def test_every_class_of_format_1_still_has_its_name():
    known = components.CLASSES | {"loss": components.LOSSES}
    assert [name for kind, name in migrations.FORMAT_1_CLASSES.values() if name not in known[kind]] == []


@pytest.mark.parametrize(("version", "applied"), [(1, [1, 2]), (2, [2]), (3, [])])
def test_a_file_goes_through_every_later_migration_in_order(version, applied, monkeypatch):
    chain = tuple(lambda kind, model, arrays, start=start: model["applied"].append(start) for start in (1, 2))
    monkeypatch.setattr(migrations, "MIGRATIONS", chain)
    model = {"applied": []}
    migrations.migrate(version, "table", model, {})
    assert model["applied"] == applied
