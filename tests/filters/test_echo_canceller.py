import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.io import wavfile
from scipy.signal import lfilter

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "echo_canceller.py")
VOICE = np.random.default_rng(1).uniform(-0.5, 0.5, 32_100)


@pytest.fixture
def cancel(monkeypatch, tmp_path):
    def run(*files):
        monkeypatch.setattr(sys, "argv", [EXAMPLE, *files, "-o", "cleaned.wav"])
        return runpy.run_path(EXAMPLE)["heard"], wavfile.read("cleaned.wav")[1]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", lambda: plt.close("all"))
    plt.switch_backend("agg")
    return run


def decibels(heard, cleaned, start, stop):
    part = slice(int(start * len(heard)), int(stop * len(heard)))
    return 10 * np.log10(np.mean(heard[part] ** 2) / np.mean(cleaned[part] ** 2))


@pytest.mark.parametrize(
    "samples", [None, (VOICE * 256 + 128).astype(np.uint8), (np.c_[VOICE, VOICE] * 2**15).astype(np.int16)]
)
def test_it_cancels_an_echo_and_again_after_the_path_changes(cancel, samples):
    if samples is not None:
        wavfile.write("voice.wav", 8000, samples)
    heard, cleaned = cancel(*["voice.wav"] * (samples is not None))
    assert abs(heard).max() < 1
    assert decibels(heard, cleaned, 0.5, 0.502) < 5
    assert min(decibels(heard, cleaned, 0.4, 0.5), decibels(heard, cleaned, 0.9, 1)) > 35


def test_it_cleans_a_recording_that_outlasts_what_was_played(cancel):
    wavfile.write("played.wav", 8000, VOICE)
    wavfile.write("heard.wav", 8000, (lfilter([0] * 99 + [0.4, -0.2], 1, np.pad(VOICE, (0, 999))) * 2**31).astype("i4"))
    assert decibels(*cancel("played.wav", "heard.wav"), 0.5, 1) > 60
    wavfile.write("played.wav", 16_000, VOICE)
    with pytest.raises(SystemExit):
        cancel("played.wav", "heard.wav")
