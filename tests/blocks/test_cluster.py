"""On two worker processes, which listen on the loopback address alone."""

import os
import signal
import subprocess
import sys
from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from reference import assert_true, draw_case, draw_options
from scipy.sparse import csr_matrix

import talweg
from talweg import InputError
from talweg.blocks.cluster import Cluster, connected
from talweg.blocks.rows import RowsLost

UP = {"target": "up", "ignore": "y,kind"}


@pytest.fixture(scope="module")
def running():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def client(running):
    running.wait_for_workers(2, timeout=60)  # one that a test has killed is started again
    return running


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("d.csv", UP | {"weight": "w", "class_weight": "balanced", "bins": "b", "interact": "a:town"}),
        ("d.jsonl", {"target": "y", "ignore": "up,kind", "alpha": 0}),
        ("d.parquet", {"target": "kind", "ignore": "up,y", "loss": "squared_hinge", "memory": "2MB"}),
        ("d.parquet", UP | {"optimizer": "newton"}),
        ("d.vw", {"interact": "n:t"}),
        ("d.svm", {"alpha": 0.001, "l1_ratio": 0.5}),
    ],
)
def test_workers_that_read_the_files_reach_the_same_optimum(client, files, agree, name, options):
    model = talweg.fit(files / name, cluster=client.scheduler.address, **options)
    expected = talweg.fit(files / name, **options)
    agree(model.result, expected.result)
    assert (model.training.held, model.training.rows) == ("on 2 Dask workers", expected.training.rows)
    assert list(model.coefficients) == list(expected.coefficients)


@pytest.mark.parametrize("place", ["cluster", "disk"])
def test_wild_targets_proportions_counts_and_dates_are_the_same_anywhere(client, frame, tmp_path, agree, place):
    data = frame.assign(
        y=frame["y"].mask(frame.index % 300 == 7, 5000.0),
        share=frame["kind"] / 2,
        day=pd.Timestamp("2024-01-01", tz="Asia/Tokyo") + pd.to_timedelta(frame.index // 200, "D"),
    )
    where = {"cluster": client} if place == "cluster" else {"memory": "1MB"}
    for target, options in (
        ("y", {"loss": "huber"}),
        ("share", {"loss": "logistic", "weight": "w"}),
        ("up", {"weight": "w", "weight_kind": "counts"}),
    ):
        table = data[["a", "day", "w", target]]
        table.to_parquet(tmp_path / "d.parquet", row_group_size=7000)
        model, expected = (talweg.fit(tmp_path / "d.parquet", target, **options, **each) for each in (where, {}))
        agree(model.result, expected.result)
        assert model.training.held != "in memory" and model.training.wild == expected.training.wild
        assert model.encoding["day"] == expected.encoding["day"]
        assert model.intervals("robust")["a"] == pytest.approx(expected.intervals("robust")["a"], rel=1e-6)
        if model.training.wild:
            chosen = talweg.fit(tmp_path / "d.parquet", target, alpha="auto", **options, **where)
            assert chosen.coefficients["a"] == pytest.approx(expected.coefficients["a"], abs=0.01)
    chosen = talweg.fit(tmp_path / "d.parquet", "up", alpha="auto", holdout=0.2, **options, **where)
    assert chosen.coefficients["a"] == pytest.approx(
        expected.coefficients["a"], abs=2 * expected.intervals()["a"]["error"]
    )


def test_the_command_starts_a_local_cluster_where_there_is_no_client(files):
    command = [sys.executable, "-m", "talweg", "fit", files / "d.svm", "--cluster", "local"]
    two_cores = (
        partial(os.sched_setaffinity, 0, sorted(os.sched_getaffinity(0))[:2]) if sys.platform == "linux" else None
    )
    ran = subprocess.run(command, capture_output=True, text=True, preexec_fn=two_cores)
    assert ran.returncode == 0, ran.stderr
    assert "Dask worker" in ran.stdout
    assert "Traceback" not in ran.stderr


def test_a_dask_data_frame_with_an_empty_partition(client, frame, agree):
    data = dd.from_pandas(frame, npartitions=5)
    model = talweg.fit(data[data["y"] > frame["y"][7000]], **UP)
    agree(model.result, talweg.fit(frame[7001:], **UP).result)
    assert np.array_equal(model.predict(data), model.predict(frame))


def test_an_error_has_its_row_in_the_whole_file(client, files, tmp_path):
    (tmp_path / "d.csv").write_text((files / "d.csv").read_text() + "oops,1,1,1,p,1,1,1,True\n")
    with pytest.raises(InputError, match="row 30,001, column 'a': 'oops'") as caught:
        talweg.fit(tmp_path / "d.csv", cluster=client, **UP)
    error = caught.value
    assert (error.source, error.line, error.column, error.option) == (str(tmp_path / "d.csv"), 30_001, "a", "na")


def test_a_file_is_not_cut_inside_a_quoted_cell(client, tmp_path):
    cell = '"' + "9,a\n" * 1000 + '9,a"'  # each of its lines looks like a row
    (tmp_path / "d.csv").write_text("y,t\n" + f"1,{cell}\n2,b\n" * 601)
    assert talweg.fit(tmp_path / "d.csv", "y", cluster=client).training.rows == 1202


def test_a_worker_killed_at_any_stage_changes_nothing(client, files, agree, monkeypatch, caplog):
    """One dies while the columns are examined, and one between the last step and its certificate."""
    call, doomed = Cluster.call, ["_gather_copies", "adopt_candidate"]

    def sabotaged(cluster, function, *arguments):
        if doomed and doomed[0] in repr((function, arguments)):
            doomed.pop(0)
            holder = client.who_has([cluster.futures[0]]).popitem()[1][0]
            os.kill(client.run(os.getpid)[holder], signal.SIGKILL)
        return call(cluster, function, *arguments)

    monkeypatch.setattr(Cluster, "call", sabotaged)
    model = talweg.fit(files / "d.csv", cluster=client, **UP)
    assert not doomed
    assert "going on from the last model" in caplog.text
    agree(model.result, talweg.fit(files / "d.csv", **UP).result)


@pytest.mark.parametrize("layout", [np.asarray, csr_matrix])
@pytest.mark.parametrize(("loss", "seed"), [("softmax", 6), ("negative_binomial", 3), ("hinge", 4), ("squared", 5)])
def test_factors_bounds_and_groups_are_certified_on_workers(client, loss, seed, layout):
    case = draw_options(seed, draw_case(seed, loss, (150, 12), l1_ratio=0.5))

    def chunked(X):
        return da.from_array(X, (40, -1)).map_blocks(layout)

    assert_true(case, [case.fit(chunked), case.fit_quietly(chunked, max_epochs=1)])


def test_a_part_that_missed_a_call_does_not_answer(client):
    cluster = Cluster(client, [(list,), (list,)])
    cluster.prepare(list.clear)
    cluster.call(list.append, 1)
    assert cluster.call(len) == [1, 1]
    cluster.calls += 1
    with pytest.raises(RowsLost):
        cluster.call(len)
    assert cluster.ask(len) == [0, 0]
    cluster.close()


def test_refusals(client, files, frame):
    with pytest.raises(InputError, match="adam goes through the rows"):
        talweg.fit(files / "d.csv", cluster=client, optimizer="adam", **UP)
    with pytest.raises(InputError, match="give files or a Dask data frame"):
        talweg.fit(frame, cluster=client, **UP)
    X = np.ones((10, 2))
    X[7, 1] = np.nan
    with pytest.raises(InputError, match="chunk 1 of the rows: X holds NaN in row 2, column 1"):
        talweg.LinearRegressor().fit(da.from_array(X, 5), np.arange(10))
    with pytest.raises(InputError, match="same rows"):
        talweg.LinearRegressor().fit(da.ones((10, 2)), np.arange(9))
    with pytest.raises(InputError, match="every target is zero"):
        talweg.LinearRegressor("poisson").fit(da.ones((10, 2), chunks=5), np.zeros(10))


@pytest.mark.parametrize("layout", [np.asarray, csr_matrix])
def test_a_classifier_on_dask_arrays(client, frame, agree, layout):
    X, y, weight = (
        frame[list("abcd")].to_numpy(),
        np.array(["x", "y", "z"])[frame["kind"]],
        frame["w"].to_numpy().copy(),
    )
    weight[:7000] = 0
    chunked = da.from_array(X, (7000, 2)).rechunk({1: 4 if layout is csr_matrix else 2}).map_blocks(layout)
    options = {"class_weight": "balanced", "standardize": True}
    model = talweg.LinearClassifier(**options).fit(chunked, da.from_array(y, 9000), da.from_array(weight))
    expected = talweg.LinearClassifier(**options).fit(X, y, weight)
    agree(model.result_, expected.result_)
    assert model.predict_proba(chunked).compute() == pytest.approx(expected.predict_proba(X), abs=0.01)
    assert np.array_equal(model.predict(chunked).compute(), model.predict(X))


def test_a_regressor_on_chunks_of_unknown_length(client, frame, agree):
    data = dd.from_pandas(frame, npartitions=3)
    X, y, offset = frame[list("abc")].to_numpy(), frame["w"], frame["d"] / 9
    model = talweg.LinearRegressor("poisson").fit(data[list("abc")].values, data["w"], offset=data["d"] / 9)
    agree(model.result_, talweg.LinearRegressor("poisson").fit(X, y, offset=offset).result_)
    assert model.predict(data[list("abc")].values, data["d"] / 9).compute() == pytest.approx(model.predict(X, offset))


def test_an_estimator_knows_the_columns_of_a_dask_data_frame(client, frame):
    data, names = dd.from_pandas(frame, npartitions=3), list("abc")
    model = talweg.LinearRegressor().fit(data[names], data["y"])
    assert model.score(data[names], data["y"]) == pytest.approx(model.score(frame[names], frame["y"]))
    for rows in data, frame:
        with pytest.raises(ValueError, match="same order"):
            model.predict(rows[names[::-1]])


def test_ctrl_c_ends_the_workers_of_a_local_cluster_without_a_traceback():
    with connected("local") as client:
        handlers = client.run(signal.getsignal, signal.SIGINT)
    assert set(handlers.values()) == {signal.SIG_DFL}


def test_workers_choose_alpha_hold_rows_out_and_find_errors(client, files):
    options = UP | {"alpha": "1se", "holdout": 0.2, "errors": "robust"}
    model, expected = talweg.fit(files / "d.csv", cluster=client, **options), talweg.fit(files / "d.csv", **options)
    assert model.holdout == pytest.approx(expected.holdout, rel=0.05)
    assert min(model.result.search.losses) == pytest.approx(min(expected.result.search.losses), rel=0.05)
    assert model.result.search.standard_errors[0] == pytest.approx(expected.result.search.standard_errors[0], rel=0.1)
    assert model.intervals()["a"] == pytest.approx(expected.intervals()["a"], rel=0.1)


@pytest.mark.parametrize(("address", "cause"), [("tpc://127.0.0.1:1", "unknown address scheme"), ("lcoal", "port")])
def test_a_malformed_address_is_refused_before_any_connection(files, monkeypatch, address, cause):
    monkeypatch.setattr(Client, "__init__", lambda *arguments, **options: pytest.fail("it tried to connect"))
    with pytest.raises(InputError, match=cause):
        talweg.fit(files / "d.csv", cluster=address, **UP)
