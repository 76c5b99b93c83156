"""What `talweg.fit` returns, as model files and as pickles."""

import warnings
from functools import partial

from released.cases import Case, members, refused_or, result_fields
from released.inputs import FEATURES, FOLDER, ROLES, SHOWN, TARGETS
from released.records import Prose

import talweg

EUROPEAN = {
    "format": "csv",
    "sep": ";",
    "decimal": ",",
    "quote": "'",
    "skip": 2,
    "header": False,
    "names": "income,town,opened,price",
    "encoding": "latin-1",
}
#: Categories and words that training did not see, and gaps where it had none.
UNSEEN = {
    "income": [None, 9.0],
    "area": [None, 500.0],
    "age": [None, 99],
    "town": ["Turin", "Oslo"],
    "postcode": ["z9", "k3"],
    "opened": ["2031-12-25T23:00:00", None],
    "memo": ["Purple CAFÉ red", ""],
    "member": ["true", None],
    "importance": [7, 2],
    "claims": [0, 40],
    "years": [1.0, 2.0],
    "baseline": [0.0, 0.5],
}


def predictions(model, data, **reader):
    """What table models and stream models have in common."""
    found = {
        "classes": model.classes,
        "predict": model.predict(data, **reader)[SHOWN],
        "evaluate": model.evaluate(data, **reader),
        "summary": Prose(model.summary()),
    }
    for name, call in (("predict_proba", model.predict_proba), ("rates", partial(model.predict, per_exposure=True))):
        found[name] = refused_or(lambda call=call: call(data, **reader)[SHOWN])
    if data == FOLDER / "table.csv":
        found["unseen"] = (model.predict if isinstance(found["predict_proba"], str) else model.predict_proba)(UNSEEN)
    return found


def behaviour(model, data, **reader):
    def some_intervals(**options):
        every = list(model.intervals(**options).items())
        return dict(every[:: 1 + len(every) // 4])  # the full summary holds the rest, to fewer digits

    return (
        predictions(model, data, **reader)
        | members(model, "dispersion holdout")
        | {
            "coefficients": list(model.coefficients.items()),
            "result": result_fields(model.result),
            "full summary": Prose(model.summary(full=True)),
            "intervals": refused_or(some_intervals),
            "robust intervals": refused_or(some_intervals, errors="robust", level=0.9),
            "against": refused_or(some_intervals, against="gold") if "gold" in model.classes else None,
        }
    )


def unused(target, columns, options):
    used = {target, *columns.split(), *(options.get(role) for role in ("weight", "exposure", "offset"))}
    return [name for name in (*FEATURES, *ROLES, *TARGETS) if name not in used]


def from_file(name, target=None, reader=None, **options):
    def make():
        with warnings.catch_warnings(action="ignore", category=talweg.ConvergenceWarning):
            return talweg.fit(name, target, **options, **reader or {})

    return Case(make, partial(behaviour, data=FOLDER / name, **reader or {}), (".pickle", ".talweg"))


def table(target, columns="income area town", **options):
    return from_file("table.csv", target, ignore=unused(target, columns, options), **options)


def loaded(case):
    def make():
        case.make().save("model.talweg")
        return talweg.load("model.talweg")

    return Case(make, case.behaviour)


def used(case):
    """A model that has been used may carry look-up tables that a fresh one lacks."""

    def make():
        case.behaviour(model := case.make())
        return model

    return Case(make, case.behaviour)


EVERY_TERM = {
    "columns": " ".join(FEATURES),
    "log": "area",
    "bins": {"age": 4},
    "text": "memo",
    "max_categories": 5,
    "hash_bits": 10,
    "reference": {"town": "Oslo"},
    "interact": ["income:town", "area:area", "age:member"],
    "alpha": 0.01,
}

CASES = {
    "squared": table("price"),
    "huber": table("price", loss="huber", delta=0.6, errors="robust"),
    "quantile": table("price", loss="quantile", quantile=0.8, alpha=0.01),
    "poisson-exposure": table("claims", loss="poisson", exposure="years", alpha=0, errors="robust", holdout=0.25),
    "gamma-weight": table("cost", loss="gamma", weight="importance", errors="model"),
    "tweedie-offset": table("spend", loss="tweedie", power=1.3, offset="baseline", errors="none"),
    "logistic-unpenalised": table("churn", alpha=0, holdout=0.2, seed=3),
    "logistic-class-weights": table("churn", class_weight={"left": 2.5, "stayed": 1}, offset="baseline"),
    "softmax-unpenalised": table("grade", "income town", alpha=0),
    "softmax-balanced": table("grade", "income town", class_weight="balanced", holdout=0.2),
    "numbers-as-classes": table("importance", "area age", categorical="importance", errors="none"),
    "hinge": table("churn", loss="hinge", alpha=0.01),
    "hinge-against-the-rest": table("grade", "income town", loss="hinge", alpha=0.01),
    "squared-hinge": table("churn", loss="squared_hinge", errors="robust"),
    "unpenalised-terms": table("price", "income age town opened", alpha=0, bins="age:3", interact="income:town"),
    "log-with-zeros": table("price", "claims importance", log="claims", categorical="importance"),
    "elastic-net": table("price", "income area postcode", alpha=0.05, l1_ratio=0.7),
    "alpha-auto": table("churn", alpha="auto"),
    "unconverged": table("price", optimizer="nesterov", max_epochs=3),
    "every-term": table("price", **EVERY_TERM, weight="importance", holdout=0.2, errors="robust"),
    "every-term-loaded": loaded(table("churn", **EVERY_TERM, errors="none")),
    "every-term-used": used(table("churn", **EVERY_TERM, errors="none")),
    "text-products": table("churn", "memo town", text="memo", interact="memo:town", alpha=0.01, errors="none"),
    "reader-options": from_file("european.txt", "price", EUROPEAN, na="-", date_format="%d/%m/%Y"),
    "json-lines": from_file("table.jsonl", "price"),
    "libsvm": from_file("table.svm", loss="poisson", alpha=0.01),
    "vowpal": from_file("table.vw", interact="t:p", hash_bits=12, alpha=0.01),
    "vowpal-used": used(from_file("table.vw", interact="n:p", alpha=0.01)),
    "vowpal-loaded": loaded(from_file("table.vw", alpha=0.01)),
}
