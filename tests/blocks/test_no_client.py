"""Dask's collections with no client, which are fitted on threads of this process."""

import dask.array as da
import dask.dataframe as dd
import distributed
import pytest

import talweg


@pytest.fixture(autouse=True)
def no_client():
    yield
    with pytest.raises(ValueError, match="No global client"):
        distributed.get_client()


def test_a_data_frame(frame, agree):
    model, expected = (talweg.fit(rows, "up", ignore="y,kind") for rows in (dd.from_pandas(frame, 3), frame))
    agree(model.result, expected.result)


def test_arrays(frame, agree):
    X, y = frame[list("abc")].to_numpy(), frame["y"].to_numpy()
    model, expected = (talweg.LinearRegressor().fit(rows, y) for rows in (da.from_array(X, (9000, 3)), X))
    agree(model.result_, expected.result_)
    assert model.predict(da.from_array(X)).compute() == pytest.approx(model.predict(X))
