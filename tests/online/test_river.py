import numpy as np
import pytest
from river import checks, datasets, evaluate, linear_model, metrics, preprocessing

from talweg import online
from talweg.river import Classifier, Regressor


@pytest.mark.parametrize("delay", [None, 20])
def test_progressive_validation_agrees_with_arrays(delay):
    rows, y = zip(*datasets.Phishing(), strict=True)
    found = evaluate.progressive_val_score(
        datasets.Phishing(), Classifier(classes=(False, True)), metrics.LogLoss(), delay=delay
    )
    probabilities = online.Classifier().progressive(rows, y, delay=(delay or 1) - 1)
    assert found.get() == pytest.approx(-np.log(np.where(y, probabilities[:, 1], probabilities[:, 0])).mean())


def test_in_a_pipeline_it_beats_rivers_own():
    def error(last):
        pipeline = preprocessing.StandardScaler() | last
        return evaluate.progressive_val_score(datasets.TrumpApproval(), pipeline.clone(), metrics.MAE()).get()

    assert error(Regressor(alpha=1e-6)) < error(linear_model.LinearRegression(intercept_lr=0.1))


@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_rivers_checks(kind):
    checks.check_estimator(kind())


def test_river_measures_the_model_and_not_the_compiler():
    model = Classifier()
    model.learn_one({"x": 1.0}, True)
    assert model._raw_memory_usage < 2**20  # mostly the predictions that await labels; Numba adds as much again
