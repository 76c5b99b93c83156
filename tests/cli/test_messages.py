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
