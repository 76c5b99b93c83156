import matplotlib.pyplot as plt
import pytest


@pytest.fixture(autouse=True)
def no_window():
    plt.switch_backend("agg")
    with plt.rc_context():
        yield
    plt.close("all")
