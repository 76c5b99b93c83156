"""Models that learn row by row, stored in the middle of their rows."""

from functools import partial

import numpy as np
from released.cases import Case, members, result_fields, settings
from released.cases.estimators import predictions
from released.inputs import SEEN, SHOWN, column, dicts, matrix
from released.records import Prose
from released.subclasses import PseudoHuber, RMSProp
from sklearn.base import clone

import talweg
from talweg import online, optim, river, schedules

BOTH = ".pickle", ".talweg"
#: The rows that are predicted before the model is stored, and whose labels come afterwards.
AWAITED = 3


def labels(target):
    return (column("churn") == "left").tolist() if target == "truth" else column(target).tolist()


def predict_one(model, x):
    return model.predict_proba_one(x) if hasattr(model, "predict_proba_one") else model.predict_one(x)


def learn(model, target, rows):
    found = []
    for x, y, w in list(zip(dicts(), labels(target), column("importance"), strict=True))[rows]:
        found.append(predict_one(model, x))
        model.learn_one(x, y, w)
    return found[SHOWN]


def standing(model):
    classes = getattr(model, "classes", None)
    return members(model, "rows measures") | {"classes": classes, "summary": Prose(model.summary())}


def by_dicts(build, target, seen=SEEN, suffixes=BOTH):
    def make():
        learn(model := build(), target, slice(seen))
        for x in dicts()[seen : seen + AWAITED] if seen else ():
            predict_one(model, x)
        return model

    def behaviour(model):
        before = standing(model)
        model.learn_one(dicts()[seen], labels(target)[seen])
        found = learn(model, target, slice(seen + 1, None))
        return {"before": before, "next": found, "after": standing(model), "last": model.predict_one(dicts()[0])}

    return Case(make, behaviour, suffixes)


def by_arrays(build, target, delay=0, suffixes=BOTH):
    def make():
        (model := build()).progressive(matrix()[:SEEN], column(target)[:SEEN], column("importance")[:SEEN], delay)
        return model

    def behaviour(model):
        before = standing(model)
        found = model.progressive(matrix()[SEEN:], column(target)[SEEN:], delay=delay)
        return {"before": before, "next": found[SHOWN], "after": standing(model)}

    return Case(make, behaviour, suffixes)


def in_river(build, target, seen=SEEN):
    def make():
        learn(model := build(), target, slice(seen))
        return model

    def behaviour(model):
        return {
            "settings": {name: settings(getattr(model, name)) for name in ("loss", "optimizer", "alpha", "interact")},
            "next": learn(model, target, slice(seen, None)),
            "clone": learn(model.clone(), target, slice(30)),
        }

    return Case(make, behaviour)


def partly_fitted(build, target, first="partial_fit"):
    def make():
        model = getattr(build(), first)(matrix()[:50], column(target)[:50])
        return model.partial_fit(matrix()[50:SEEN], column(target)[50:SEEN])

    def behaviour(model):
        found = {"before": predictions(model, target), "result": result_fields(model.result_)}
        model.partial_fit(matrix()[SEEN:], column(target)[SEEN:])
        found |= {"after": predictions(model, target), "objective": model.result_.objective}
        return found | {"clone": clone(model).partial_fit(matrix(), column(target)).coef_}

    return Case(make, behaviour)


def projected(loss, seen, **options):
    def targets():
        return 1.0 * (column("churn") == "left") if loss == "logistic" else column("price") / 10 - 5

    def make():
        model = online.GradientDescent(loss, radius=1.5, **options)
        if seen:
            model.progressive(matrix()[:seen], targets()[:seen])
        return model

    return Case(make, lambda model: model.progressive(matrix()[seen:], targets()[seen:])[SHOWN])


def regret_fields(found):
    curves = {name: each[SHOWN] for name, each in members(found, "loss best_loss bound regret").items()}
    public = isinstance(found, online.Regret)
    return curves | members(found, "coef intercept") | {"result": result_fields(found.result), "public": public}


def scheduled_adam():
    rate = schedules.Warmup(schedules.Cosine(0.05, period=40, growth=2.0, floor=0.001), steps=10)
    return optim.Adam(rate, beta1=0.8, amsgrad=True, average=optim.Average(weighted=True, skip=5))


def own_rule_and_loss():
    return online.Regressor(PseudoHuber(width=2.0), optimizer=RMSProp(schedules.Power(0.3), memory=0.9))


CASES = {
    "classifier-new": by_dicts(partial(online.Classifier, classes=["stayed", "left"]), "churn", seen=0),
    "classifier-truth-values": by_dicts(partial(online.Classifier, alpha=0.001, l1_ratio=0.3), "truth"),
    "classifier-hashed": by_dicts(partial(online.Classifier, interact=["income:town"], hash_bits=2), "grade"),
    "classifier-delayed": by_arrays(online.Classifier, "grade", delay=5),
    "classifier-hinge": by_dicts(partial(online.Classifier, "hinge"), "grade"),
    "classifier-squared-hinge": by_arrays(partial(online.Classifier, "squared_hinge"), "churn"),
    "classifier-adagrad": by_arrays(partial(online.Classifier, optimizer="adagrad"), "churn"),
    "regressor-new": by_dicts(online.Regressor, "price", seen=0),
    "regressor-dicts": by_dicts(partial(online.Regressor, interact=[("area", "town")]), "price"),
    "regressor-huber": by_arrays(partial(online.Regressor, "huber", delta=0.6), "price", delay=4),
    "regressor-tweedie": by_dicts(partial(online.Regressor, "tweedie", power=1.3), "spend"),
    "regressor-gamma": by_arrays(partial(online.Regressor, "gamma"), "cost"),
    "regressor-quantile": by_arrays(partial(online.Regressor, "quantile", quantile=0.8), "price"),
    "regressor-scheduled": by_arrays(lambda: online.Regressor(optimizer=scheduled_adam(), alpha=0.01), "cost"),
    "regressor-adam": by_dicts(partial(online.Regressor, "poisson", optimizer="adam"), "claims"),
    "regressor-subclasses": by_arrays(own_rule_and_loss, "cost", suffixes=(".pickle",)),
    "river-new": in_river(river.Regressor, "price", seen=0),
    "river-classifier": in_river(partial(river.Classifier, alpha=0.001, interact="income:town"), "churn"),
    "river-regressor": in_river(partial(river.Regressor, "huber", delta=0.6), "price"),
    "partial-fit-classifier": partly_fitted(talweg.LinearClassifier, "grade"),
    "partial-fit-regressor": partly_fitted(partial(talweg.LinearRegressor, standardize=True), "price"),
    "partial-fit-after-fit": partly_fitted(talweg.LinearClassifier, "churn", first="fit"),
    "partial-fit-scheduled": partly_fitted(lambda: talweg.LinearRegressor(optimizer=scheduled_adam()), "cost"),
    "gradient-descent-new": projected("squared", 0, lipschitz=50.0),
    "gradient-descent": projected("logistic", SEEN),
    "regret": Case(lambda: online.regret(online.Regressor(), matrix(), column("price")), regret_fields),
    "regret-in-a-ball": Case(
        lambda: online.regret(online.GradientDescent(radius=2.0), matrix(), np.log(column("cost"))), regret_fields
    ),
}
