"""Filters in the middle of a signal, experts in the middle of a run, and what they report."""

from functools import partial

import numpy as np
import pandas as pd
from released.cases import Case, members, refused_or
from released.cases.methods import wiener_fields
from released.inputs import SEEN, SHOWN, column, matrix
from released.records import Prose
from released.subclasses import PseudoHuber

from talweg import experts, filters, schedules


def signals(kind="real"):
    """The input, and a noisy echo of it."""
    signal = matrix()[:, 0] + 1j * matrix()[:, 1] if kind == "complex" else matrix()[:, 0]
    desired = np.convolve(signal, [0.5, -0.3, 0.1])[: len(signal)] + column("baseline") / 4
    return matrix() if kind == "sensors" else signal, desired


def adaptive_filter(build, seen=SEEN, kind="real"):
    def make():
        made = build()
        if seen:
            made.run(*(each[:seen] for each in signals(kind)))
        return made

    def behaviour(made):
        found = {"before": members(made, "weights samples")}
        found["next"] = [each[SHOWN] for each in made.run(*(each[seen:] for each in signals(kind)))]
        found["after"] = members(made, "weights samples")
        made.reset()
        return found | {"after a reset": made.run(*signals(kind))[0][SHOWN]}

    return Case(make, behaviour)


def analysis_fields(found):
    return members(found, "predicted_stable_rate measured_stable_rate predicted_excess measured_excess name") | {
        "curves": [found.predicted_curve[SHOWN], found.measured_curve[SHOWN]],
        "wiener": wiener_fields(found.wiener),
        "text": Prose(found),
    }


def losses():
    return np.abs(np.tanh(matrix()))


def forecasts():
    return column("price")[:, None] + 3 * matrix() + [1, -2, 4], column("price")


def history_fields(history):
    return {name: each[SHOWN] for name, each in members(history, "rounds probabilities loss regret bound").items()}


def forecast_fields(history):
    return {name: each[SHOWN] for name, each in members(history, "rounds weights forecast loss regret bound").items()}


def learner(build, seen=SEEN):
    def make():
        made = build()
        for row in losses()[:seen]:
            made.choose()
            made.update(row)
        return made

    def behaviour(made):
        return members(made, "probabilities rounds loss regret bound") | {
            "choices": [made.choose() for _ in range(20)],
            "next": history_fields(made.run(losses()[seen:])),
        }

    return Case(make, behaviour)


def forecaster(build, seen=SEEN):
    def make():
        made = build()
        if seen:
            made.update(*(each[:seen] for each in forecasts()))
        return made

    def behaviour(made):
        return members(made, "weights rounds loss regret bound") | {
            "predict": made.predict([48.0, 51.0, 57.0]),
            "next": forecast_fields(made.run(*(each[seen:] for each in forecasts()))),
        }

    return Case(make, behaviour)


def with_named_experts():
    (made := experts.Hedge(3)).update(pd.DataFrame(losses()[:SEEN], columns=["a", "b", "c"]))
    return made


def names_remembered(made):
    return {
        "another order": refused_or(made.update, pd.DataFrame(losses(), columns=["c", "b", "a"])),
        "next": history_fields(made.run(pd.DataFrame(losses()[SEEN:], columns=["a", "b", "c"]))),
    }


CASES = {
    "lms-new": adaptive_filter(partial(filters.LMS, 3, 0.05, start=[0.1, 0.2, 0.3]), seen=0),
    "lms": adaptive_filter(partial(filters.LMS, 4)),
    "lms-scheduled": adaptive_filter(partial(filters.LMS, 4, schedules.Inverse(2.0, 10.0), leakage=0.001)),
    "lms-sensors": adaptive_filter(partial(filters.LMS, 3, 0.05), kind="sensors"),
    "nlms": adaptive_filter(partial(filters.NLMS, 4)),
    "nlms-complex": adaptive_filter(partial(filters.NLMS, 4, 0.5, 0.001, 0.01), kind="complex"),
    "rls-new": adaptive_filter(partial(filters.RLS, 3), seen=0),
    "rls": adaptive_filter(partial(filters.RLS, 4)),
    "rls-forgetting": adaptive_filter(partial(filters.RLS, 3, 0.97, 0.1, start=[0.1, 0.2, 0.3])),
    "lms-analysis": Case(lambda: filters.analyze(filters.LMS(3, 0.1), *signals()), analysis_fields),
    "rls-analysis": Case(lambda: filters.analyze(filters.RLS(3, 0.97), *signals()), analysis_fields),
    "hedge-new": learner(partial(experts.Hedge, 3), seen=0),
    "hedge": learner(partial(experts.Hedge, 3, random_state=5)),
    "hedge-named-experts": Case(with_named_experts, names_remembered),
    "hedge-rate": learner(partial(experts.Hedge, 3, 0.2)),
    "weighted-majority": learner(partial(experts.WeightedMajority, 3)),
    "weighted-majority-beta": learner(partial(experts.WeightedMajority, 3, beta=0.8)),
    "weighted-majority-horizon": learner(partial(experts.WeightedMajority, 3, horizon=200)),
    "fixed-share": learner(partial(experts.FixedShare, 3, switches=2)),
    "fixed-share-rate": learner(partial(experts.FixedShare, 3, 0.3, 0.02)),
    "history": Case(lambda: experts.Hedge(3).run(losses()), history_fields),
    "forecaster-new": forecaster(partial(experts.Forecaster, 3), seen=0),
    "forecaster": forecaster(partial(experts.Forecaster, 3)),
    "forecaster-huber": forecaster(lambda: experts.Forecaster(experts.FixedShare(3), "huber", delta=0.6)),
    "forecaster-quantile": forecaster(lambda: experts.Forecaster(experts.Hedge(3, 0.1), "quantile", quantile=0.8)),
    "forecaster-own-loss": forecaster(lambda: experts.Forecaster(3, PseudoHuber(width=2.0))),
    "forecasts": Case(lambda: experts.Forecaster(3).run(*forecasts()), forecast_fields),
}
