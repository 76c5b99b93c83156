"""A table's model as `--json` prints it."""

from dataclasses import asdict
from typing import Any

from talweg.tabular.model.table_model import TableModel


def outcome(model: TableModel, **options: Any) -> dict[str, Any]:
    """The options are those of `intervals`."""
    training, result, errors = model.training, model.result, model.errors
    reported = ("objective", "gap", "converged", "status", "message", "method", "reason", "passes", "seconds")
    return {
        "rows": training.rows,
        "skipped": training.without_target + training.without_weight,
        "features": model.encoding.width,
        "target": model.target.roles.target,
        "classes": model.classes,
        "threshold": model.target.threshold,
        "loss": model.target.loss.name,
        "alpha": training.alpha,
        "l1_ratio": training.l1_ratio,
        **{name: getattr(result, name) for name in reported},
        "search": result.search and asdict(result.search),
        "holdout": model.holdout,
        "training_explained": training.explained,
        "split_by": training.split_by,
        "notes": training.remarks,
        "model": "additive" if model.is_additive else "linear",
        "terms": model.terms,
        "coefficients": model.coefficients,
        "errors": None if errors.omitted else options.get("errors", errors.preferred),
        "why_no_errors": errors.omitted or None,
        "dispersion": model.dispersion,
        "intervals": None if errors.omitted and not options else model.intervals(**options),
    }
