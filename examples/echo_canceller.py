"""Take a loudspeaker's echo out of a microphone's signal, and follow a change of the echo path.

With no file it makes up a voice. With one, it plays that in a made-up room, where the microphone is moved half way
through. With two, the second is a real recording that begins at the same moment as the first.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from scipy.io import wavfile
from scipy.signal import fftconvolve, lfilter

from talweg.filters import NLMS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("loudspeaker", nargs="?", help="a WAV file of what was played")
parser.add_argument("microphone", nargs="?", help="a WAV file of what was heard")
parser.add_argument("-o", "--output", help="where to write the microphone's signal without the echo")
parser.add_argument("--echo", type=float, default=32, help="how long the echo lasts, in ms (default 32)")
args = parser.parse_args()
random = np.random.default_rng(0)


def read(path):
    """The sampling rate, and the mean of the channels between −1 and 1."""
    rate, samples = wavfile.read(path)
    full_scale = 1 if samples.dtype.kind == "f" else 2.0 ** (8 * samples.itemsize - 1)
    silence = 1 if samples.dtype.kind == "u" else 0  # 8-bit files are unsigned
    return rate, samples.reshape(len(samples), -1).mean(axis=1) / full_scale - silence


if args.loudspeaker:
    rate, played = read(args.loudspeaker)
else:
    rate = 8000
    seconds = np.arange(12 * rate) / rate
    loudness = 0.6 + 0.4 * np.sin(19 * seconds)  # about three syllables a second
    played = lfilter([0.1], [1, -0.9, 0.3], random.normal(size=len(seconds))) * loudness
taps = max(round(rate * args.echo / 1000), 1)
if args.microphone:
    other_rate, heard = read(args.microphone)
    if other_rate != rate:
        parser.error(f"the files must have one sampling rate, not {rate} and {other_rate} Hz")
    played = np.append(played, np.zeros(len(heard)))[: len(heard)]
else:
    rooms = random.normal(size=(2, taps)) * np.geomspace(1, 0.01, taps) / np.sqrt(taps)
    before, after = (fftconvolve(played, room)[: len(played)] for room in rooms)
    heard = np.where(np.arange(len(played)) < len(played) / 2, before, after)
    heard += 0.01 * heard.std() * random.normal(size=len(heard))

canceller = NLMS(taps, rate=0.5)
block = rate // 50  # 20 ms, as a sound card would hand over
cuts = range(0, len(heard), block)
cleaned = np.concatenate([canceller.run(played[at : at + block], heard[at : at + block])[1] for at in cuts])
if args.output:
    wavfile.write(args.output, rate, cleaned.astype(np.float32))

ax = plt.figure(layout="constrained").add_subplot()
for samples, label, color in ((heard, "microphone", "#E69F00"), (cleaned, "echo cancelled", "#0072B2")):
    power = np.add.reduceat(samples**2, cuts) / np.diff([*cuts, len(samples)])
    ax.plot(np.array(cuts) / rate, 10 * np.log10(power + 1e-12), label=label, color=color, linewidth=1)
if not args.microphone:
    ax.axvline(len(heard) / 2 / rate, color="gray", linestyle=":", label="the microphone is moved")
ax.set(title=f"Echo cancelling by NLMS with {taps} taps", xlabel="seconds", ylabel="level (dB of full scale)")
ax.figure.legend(loc="outside lower center", ncols=3)
plt.show()
