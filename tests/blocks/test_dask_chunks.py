"""Dask collections whose chunks come out differently each time, and lazy predictions. y is exactly X @ W."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import talweg
from talweg.blocks.cluster import PRIVATE, Cluster, PartActor
from talweg.estimators.dask_arrays import predicted_with

W, NAMES = np.array([1.0, -2.0]), ["a", "b"]


def drawn(_=None, rows=40):
    """The columns are X, the target with its offset, a weight and the offset. Rows without weight are wrong."""
    rng = np.random.default_rng()  # unseeded, as the point is that no two runs agree
    X, weight, offset = rng.normal(size=(rows, 2)), np.arange(rows) % 4, rng.normal(size=rows)
    return rng.permutation(np.column_stack([X, X @ W + offset + 9 * (weight == 0), weight, offset]))


def drawn_frame(_=None):
    return pd.DataFrame(drawn(rows=np.random.default_rng().integers(30, 50)), columns=[*NAMES, "y", "w", "o"])


def array():
    return da.zeros((120, 5), chunks=(40, 5)).map_blocks(drawn, meta=np.empty((0, 5)))


def sliced(data):
    return data[:, :2], data[:, 2], data[:, 3], data[:, 4]


def columns(data):
    return data[NAMES], data["y"], data["w"], data["o"]


def cut_differently():
    X, y, weight, offset = sliced(array())
    return X.rechunk((50, 1)), y.rechunk(17), weight, offset.rechunk(-1)


def filtered():
    data = array()
    return sliced(data[data[:, 0] > -1])


SOURCES = {
    "array": lambda: sliced(array()),
    "other chunks": cut_differently,
    "filtered": filtered,
    "frame": lambda: columns(dd.from_map(drawn_frame, range(3))),
    "shuffled frame": lambda: columns(dd.from_map(drawn_frame, range(3)).shuffle("w", shuffle_method="tasks")),
}


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **PRIVATE) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def current(client):
    with client.as_current(), dask.config.set(scheduler=client):
        yield client


def exact():
    X = np.random.default_rng(0).normal(size=(9, 2))
    return talweg.LinearRegressor(alpha=0).fit(X, X @ W)


def lose_a_part(monkeypatch, before):
    """The first part goes missing, just before a call of this name."""
    call, pending = Cluster.call, [before]

    def sabotaged(cluster, function, *arguments):
        if pending and pending[0] in repr((function, arguments)):
            pending.clear()
            del PartActor.instances[cluster.name, 0]
        return call(cluster, function, *arguments)

    monkeypatch.setattr(Cluster, "call", sabotaged)
    return pending


def test_with_no_client():
    assert talweg.LinearRegressor(alpha=0).fit(*sliced(array())).coef_ == pytest.approx(W)


@pytest.mark.parametrize("source", SOURCES)
def test_rows_keep_their_targets_weights_and_offsets(current, source):
    model = talweg.LinearRegressor(alpha=0).fit(*SOURCES[source]())
    assert model.coef_ == pytest.approx(W)


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("source", SOURCES)
def test_predictions_come_with_their_own_targets(source):
    predicted, y, weight, _ = predicted_with(exact(), *SOURCES[source]())
    assert y - predicted == pytest.approx(9 * (weight == 0))
    assert exact().score(*SOURCES[source]()) == pytest.approx(1)


def test_arrays_that_dask_made_apart_from_a_changing_frame_are_refused(current):
    data = dd.from_map(drawn_frame, range(3))
    for y in data["y"].values, data["y"]:
        with pytest.raises(talweg.InputError, match="Give the data frames themselves"):
            talweg.LinearRegressor().fit(data[NAMES].values, y)
    assert talweg.LinearRegressor(alpha=0).fit(*sliced(data.values)).coef_ == pytest.approx(W)
    persisted = [each.values for each in columns(data.persist())]
    assert talweg.LinearRegressor(alpha=0).fit(*persisted).coef_ == pytest.approx(W)


def test_a_lazy_prediction_can_be_compared_with_its_targets():
    X, y, weight, offset = sliced(array())
    assert (abs(exact().predict(X, offset) - y) * weight).max().compute() < 1e-9


@pytest.mark.parametrize("source", ["array", "frame"])
def test_rows_that_change_when_a_worker_is_lost(current, monkeypatch, caplog, source):
    pending = lose_a_part(monkeypatch, "_begin")
    assert talweg.LinearRegressor(alpha=0).fit(*SOURCES[source]()).coef_ == pytest.approx(W)
    assert not pending and "starting over" in caplog.text


def test_chunks_computed_while_a_worker_left_are_not_trusted(current, monkeypatch):
    """Dask may have made a chunk again for y alone, and paired it with the X of the first time."""
    nthreads, make, gone, made = current.nthreads, Cluster._make, [{"a worker that has left": 1}], []
    monkeypatch.setattr(current, "nthreads", lambda: nthreads() | (gone.pop() if gone else {}))
    monkeypatch.setattr(Cluster, "_make", lambda cluster, numbers: made.append(numbers) or make(cluster, numbers))
    assert talweg.LinearRegressor(alpha=0).fit(*sliced(array())).coef_ == pytest.approx(W)
    assert made == [[0, 1, 2]] * 2


def test_classes_are_weighed_again_when_the_rows_change(current, monkeypatch):
    """With no feature to go by, balanced classes have an intercept of zero only under their own weights."""
    data = array()
    lose_a_part(monkeypatch, "_begin")
    model = talweg.LinearClassifier(class_weight="balanced").fit(0 * data[:, :1], data[:, 0] > 0.5)
    assert model.intercept_ == pytest.approx(0, abs=1e-6)


def test_other_classes_after_a_loss_are_an_error(current, monkeypatch):
    y = array()[:, 0].map_blocks(lambda x: np.where(x > 0, "up", f"down {x[0]}"), dtype=object)
    lose_a_part(monkeypatch, "_begin")
    with pytest.raises(ConnectionError, match="with the classes"):
        talweg.LinearClassifier().fit(da.ones((120, 1), chunks=40), y)


def test_the_same_rows_in_another_order_go_on_after_a_loss(current, monkeypatch, caplog):
    data = da.from_array(drawn(rows=120), (40, 5)).map_blocks(lambda x: np.random.default_rng().permutation(x))
    lose_a_part(monkeypatch, "_begin")
    assert talweg.LinearRegressor(alpha=0).fit(*sliced(data)).coef_ == pytest.approx(W)
    assert "going on" in caplog.text and "starting over" not in caplog.text


def test_a_table_that_changes_is_examined_again(current, monkeypatch, caplog):
    data = dd.from_map(drawn_frame, range(3))
    lose_a_part(monkeypatch, "_begin")
    model = talweg.fit(data, "y", weight="w", offset="o", alpha=0)
    assert [model.coefficients[name] for name in NAMES] == pytest.approx(W)
    assert "starting over" in caplog.text


@pytest.mark.parametrize("on_cluster", [False, True])
def test_partitions_that_share_a_task_hold_each_row_once(request, on_cluster):
    if on_cluster:
        request.getfixturevalue("current")
    frame = pd.DataFrame({"x": np.arange(60.0), "y": np.arange(60.0)})
    data = dd.from_pandas(frame, 1).map_partitions(lambda part: part.sample(frac=1)).repartition(npartitions=4)
    model = talweg.fit(data if on_cluster else frame, "y", alpha=0)
    assert model.encoding["x"].mean == pytest.approx(29.5)
    assert np.sort(model.predict(data)) == pytest.approx(frame["y"], abs=1e-9)


def test_some_columns_of_parquet(current, tmp_path):
    """Dask joins more of the files into a partition the fewer columns it reads."""
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 6)), columns=[*NAMES, *"cdef"])
    frame["y"] = frame[NAMES] @ W
    dd.from_pandas(frame, 9).to_parquet(tmp_path)
    X, y = dd.read_parquet(tmp_path, columns=[*NAMES, "c"]), dd.read_parquet(tmp_path, columns="y")
    for rows, targets in (X.values, y.values), (X, frame["y"].to_numpy()), (X, y):
        model = talweg.LinearRegressor(alpha=0).fit(rows, targets)
        assert model.predict(rows).compute() == pytest.approx(frame["y"])
    table = dd.read_parquet(tmp_path, columns=[*NAMES, "y"])
    assert talweg.fit(table, "y", alpha=0).predict(table) == pytest.approx(frame["y"])


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_a_lazy_answer_is_that_of_the_model_at_the_call(method):
    X = np.random.default_rng(0).normal(size=(30, 2))
    y, chunked = X @ W > 0, da.from_array(X, (10, 2))
    model, lazy, expected = talweg.LinearClassifier().fit(X, y), [], []
    with dask.config.set(delayed_pure=True):
        for change in lambda: np.negative(model.coef_, out=model.coef_), lambda: model.fit(X, y + 5):
            lazy.append(getattr(model, method)(chunked))
            expected.append(getattr(model, method)(X))
            change()
    model.set_params(loss="hinge")
    for found, right in zip(dask.compute(*lazy), expected, strict=True):
        np.testing.assert_array_equal(found, right)
