import os
import signal
import threading

import pytest

from talweg.online import Regressor, locks


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("call_ends", [True, False])
def test_a_child_can_use_a_model_that_another_thread_was_inside(call_ends, monkeypatch):
    inside, leave = threading.Event(), threading.Event()

    class SlowRow(dict):
        def items(self):
            inside.set()
            leave.wait(0.2 if call_ends else None)
            return super().items()

    if not call_ends:
        monkeypatch.setattr(locks, "CALL_PATIENCE", 0.05)
    model = Regressor()
    model.learn_one({"x": 1.0}, 1.0)
    thread = threading.Thread(target=model.learn_one, args=(SlowRow(x=2.0, kind="a"), 2.0))
    thread.start()
    assert inside.wait(30)
    child = os.fork()
    if not child:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            model.learn_one({"x": 3.0}, 3.0)
        finally:
            os._exit(model.rows)
    leave.set()
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == (3 if call_ends else 2)
    assert model.rows == 2
