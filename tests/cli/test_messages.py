import logging

from talweg.cli import messages


def test_compiling_is_mentioned_once(capsys):
    with messages.reporting():
        for kernel in "ab":
            logging.getLogger("talweg.compiler").info("compiling %s", kernel)
    assert capsys.readouterr().err.count("compiling") == 1


def test_progress_waits_until_the_work_is_long(run, monkeypatch):
    monkeypatch.setattr(messages, "LOG_PACE", (1e9, 0))
    assert "reading" not in run("fit penguins.csv --target species").err
    monkeypatch.setattr(messages, "LOG_PACE", (0, 0))
    ran = run("fit penguins.csv --target species")
    assert "reading penguins.csv: 344 rows" in ran.err
    assert "fitting: epoch" in ran.err
    assert "fitting:" not in ran.out


def test_progress_shows_a_gap_only_once_there_is_a_bound(run, monkeypatch):
    monkeypatch.setattr(messages, "LOG_PACE", (0, 0))
    epochs = [line for line in run("fit penguins.csv --target species").err.splitlines() if "fitting:" in line]
    assert ("gap" in epochs[0], "gap" in epochs[-1]) == (False, True)
