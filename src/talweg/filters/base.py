"""What every adaptive filter shares: the delay line, the checks, and state that outlives a block."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from talweg.compiler.jit import formula
from talweg.errors import InputError
from talweg.inputs import check_count, numbers
from talweg.legacy import moved_names

__getattr__ = moved_names(__name__)

#: A power below this is silence: its inverse, times an error, could overflow.
SILENCE = 1e-200
#: Automatic settings hold back an output that is fitted to noise, if its square is this many times any target's.
SHRIEK = 16


@formula
def squared(x: Any) -> Any:
    """|x|², without the root that `abs` takes of a complex number."""
    return x.real * x.real + x.imag * x.imag


class Window(NamedTuple):
    """The inputs at sample t are line[first + t × stride:][:taps]. A delay line lies reversed, with stride −1."""

    line: np.ndarray
    first: int
    stride: int


class FilterState(NamedTuple):
    weights: np.ndarray
    start: np.ndarray
    #: The last taps − 1 samples, newest first.
    past: np.ndarray
    #: The real numbers that a kind of filter keeps, and the matrix if it keeps one.
    tally: np.ndarray
    matrix: np.ndarray


@dataclass(eq=False)
class Filter:
    _most_taps: ClassVar[int] = 2**24

    taps: int
    #: The first weights. None is all zero.
    start: Any = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        check_count(f"taps of {type(self).__name__}", self.taps, 1, self._most_taps)
        self._check()
        self.reset()

    def reset(self) -> None:
        """Forget every sample, and go back to the first weights."""
        weights = np.zeros(self.taps) if self.start is None else numbers("start", self.start, True).copy()
        if weights.shape != (self.taps,):
            raise InputError(f"start must hold a weight for each of {self.taps} taps; its shape is {weights.shape}")
        self._state = FilterState(weights, weights, np.zeros(self.taps - 1), *self._memory(weights))
        #: How many samples it has seen.
        self.samples = 0

    @property
    def weights(self) -> np.ndarray:
        """A copy of the impulse response: weights[j] multiplies the sample j steps back, with no conjugate."""
        return self._state.weights.copy()

    def run(self, signal: Any, desired: Any) -> tuple[np.ndarray, np.ndarray]:
        """Filter and adapt, sample by sample. Returns the output and the error, desired − output.

        `signal` is a sequence of samples, which go through a delay line, or a row of `taps` inputs for each sample
        of `desired`. The next call goes on where this one ends, and one that fails changes nothing.
        """
        self._check()
        x, d, shape = self._paired(signal, desired)
        weights, start, past, tally, matrix = self._state
        kind = np.result_type(x, d, weights)
        state = FilterState(
            weights.astype(kind), start.astype(kind), past.astype(kind), tally.copy(), matrix.astype(kind)
        )
        output = np.empty(len(d), kind)
        size = max(min(2**13, 2**24 // (weights.size + matrix.size)), 1)  # copies stay in cache, and Ctrl-C gets in
        for at in range(0, len(d), size):
            part = slice(at, at + size)
            if x.ndim == 2:
                window = Window(x[part].astype(kind).ravel(), 0, len(weights))
            else:
                line = np.concatenate([x[part][::-1], state.past])
                window = Window(line, len(x[part]) - 1, -1)
                state.past[:] = line[: len(past)]
            self._adapt(state, window, d[part].astype(kind), output[part], at)
        if not (np.isfinite(output).all() and np.isfinite(state.weights).all()):
            raise InputError("the filter overflowed, and is as it was: bring signal and desired nearer to one scale")
        self._state, self.samples = state, self.samples + len(d)
        return output.reshape(shape)[()], (d - output).reshape(shape)[()]

    def _paired(self, signal: Any, desired: Any) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
        """Both with samples along the first axis, and the shape that `desired` came in."""
        x, d = numbers("signal", signal, True), numbers("desired", desired, True)
        if d.ndim > 1 or x.shape not in (d.shape, (*d.shape, len(self._state.weights))):
            raise InputError(
                f"desired must be one channel, and signal must hold one sample or one row of {self.taps} inputs for "
                f"each of its samples; signal has the shape {x.shape} and desired {d.shape}"
            )
        return (x, d, d.shape) if d.ndim else (x[None], d[None], ())

    def _check(self) -> None:
        """Refuse bad settings, which may have been changed since the last block."""
        raise NotImplementedError

    def _memory(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first `FilterState.tally` and `FilterState.matrix`."""
        raise NotImplementedError

    def _adapt(self, state: FilterState, window: Window, desired: np.ndarray, output: np.ndarray, at: int) -> None:
        """Move the state on over the part of a block that begins with its sample number `at`."""
        raise NotImplementedError
