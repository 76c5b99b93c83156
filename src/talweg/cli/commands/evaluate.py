"""`talweg evaluate`."""

from collections.abc import Sequence
from typing import Any

from talweg.cli.messages import clear_progress
from talweg.cli.output import to_json
from talweg.cli.status import DONE
from talweg.errors import InputError
from talweg.loading import load_for_tables
from talweg.tabular.model.predicting import Predictor
from talweg.wording import listed, quoted


def run(model: str, data: list[str], relabel: Sequence[str] = (), as_json: bool = False, **options: Any) -> int:
    loaded = load_for_tables(model)
    measures = loaded.evaluate(data, relabel=dict(_relabelling(each, loaded) for each in relabel), **options)
    clear_progress()
    if as_json:
        print(to_json(measures))
    else:
        for name, value in measures.items():
            shown = f"{value:,}" if name == "rows" else f"{value:.6g}"
            print(f"{name:<10}{shown}")
    return DONE


def _relabelling(spec: str, model: Predictor) -> tuple[str, str]:
    """Labels such as <=50K have equals signs of their own, so cut at the first that leaves a known label."""
    for i, character in enumerate(spec):
        if character == "=" and i and (not model.classes or model.target.code(spec[i + 1 :]) is not None):
            return spec[:i], spec[i + 1 :]
    raise InputError(f"--relabel takes OLD=NEW, with NEW among {listed(model.classes)}, not {quoted(spec)}")
