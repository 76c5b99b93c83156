import importlib
import pickle

import pytest

from talweg.legacy import MOVED


@pytest.mark.parametrize("old", MOVED)
def test_a_released_name_leads_to_the_present_one(old):
    (module, _, name), (home, _, present) = old.rpartition("."), MOVED[old].rpartition(".")
    found = pickle.loads(f"ctalweg.{module}\n{name}\n.".encode())
    assert (found.__module__, found.__name__) == (f"talweg.{home}", present)


@pytest.mark.parametrize("module", ["talweg.solvers.nothing", "talweg.solver", "talweg_solvers"])
def test_no_other_module_is_made_up(module):
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module(module)
