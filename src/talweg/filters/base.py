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
MAX_OUTPUT_POWER = 16
#: One call of a kernel takes at most so many samples, so that its copies stay in the cache,
CHUNK_SAMPLES = 2**13
#: and about so many multiplications, so that Ctrl-C gets in.
CHUNK_WORK = 2**24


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
    """All that a filter carries from block to block. Pickles hold the fields in this order."""

    weights: np.ndarray
    start: np.ndarray
    #: The last taps − 1 samples, newest first.
    past: np.ndarray
    #: The real numbers that a kind of filter keeps, and the matrix if it keeps one.
    statistics: np.ndarray
    matrix: np.ndarray


@dataclass(eq=False)
class Filter:
    """The base of the adaptive filters."""

    #: Each array of the state stays within 128 MB of real numbers.
    _max_taps: ClassVar[int] = 2**24

    taps: int
    #: The first weights. None is all zero.
    start: Any = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        check_count(f"taps of {type(self).__name__}", self.taps, 1, self._max_taps)
        self._check()
        self.reset()

    def reset(self) -> None:
        """Forget every sample, and go back to the first weights."""
        weights = np.zeros(self.taps) if self.start is None else numbers("start", self.start, allow_complex=True).copy()
        if weights.shape != (self.taps,):
            raise InputError(f"start must hold a weight for each of {self.taps} taps; its shape is {weights.shape}")
        statistics, matrix = self._initial_state(weights)
        self._state = FilterState(weights, weights, np.zeros(self.taps - 1), statistics, matrix)
        #: How many samples it has seen.
        self.samples = 0

    @property
    def weights(self) -> np.ndarray:
        """A copy of the impulse response: weights[j] multiplies the sample j steps back, with no conjugate."""
        return self._state.weights.copy()

    def run(self, signal: Any, desired: Any) -> tuple[np.ndarray, np.ndarray]:
        """Filter and adapt, sample by sample.

        The next call goes on where this one ends, and one that fails changes nothing.

        Parameters
        ----------
        signal : array of shape (samples,) or (samples, taps)
            Samples, which go through a delay line, or a row of inputs for each sample.
        desired : array of shape (samples,)
            What the output should be.

        Returns
        -------
        output : ndarray
            Shaped like `desired`, and made before the filter saw it.
        error : ndarray
            desired − output.
        """
        self._check()
        x, d, shape = self._checked_signals(signal, desired)
        weights, start, past, statistics, matrix = self._state
        dtype = np.result_type(x, d, weights)
        state = FilterState(  # a copy, which is kept only if all goes well
            weights.astype(dtype), start.astype(dtype), past.astype(dtype), statistics.copy(), matrix.astype(dtype)
        )
        output = np.empty(len(d), dtype)
        size = max(min(CHUNK_SAMPLES, CHUNK_WORK // (weights.size + matrix.size)), 1)
        for at in range(0, len(d), size):
            chunk = slice(at, at + size)
            if x.ndim == 2:
                window = Window(x[chunk].astype(dtype).ravel(), first=0, stride=len(weights))
            else:
                line = np.concatenate([x[chunk][::-1], state.past])
                window = Window(line, first=len(x[chunk]) - 1, stride=-1)
                state.past[:] = line[: len(past)]
            self._adapt(state, window, d[chunk].astype(dtype), output[chunk], at)
        if not (np.isfinite(output).all() and np.isfinite(state.weights).all()):
            raise InputError("the filter overflowed, and is as it was: bring signal and desired nearer to one scale")
        self._state = state
        self.samples += len(d)
        return output.reshape(shape)[()], (d - output).reshape(shape)[()]

    def _checked_signals(self, signal: Any, desired: Any) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
        """Both with samples along the first axis, and the shape that `desired` came in."""
        x = numbers("signal", signal, allow_complex=True)
        d = numbers("desired", desired, allow_complex=True)
        if d.ndim > 1 or x.shape not in (d.shape, (*d.shape, len(self._state.weights))):
            raise InputError(
                f"desired must be one channel, and signal must hold one sample or one row of {self.taps} inputs for "
                f"each of its samples; signal has the shape {x.shape} and desired {d.shape}"
            )
        return (x, d, d.shape) if d.ndim else (x[None], d[None], ())

    def _check(self) -> None:
        """Refuse bad settings, which may have been changed since the last block."""
        raise NotImplementedError

    def _initial_state(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first `FilterState.statistics` and `FilterState.matrix`."""
        raise NotImplementedError

    def _adapt(self, state: FilterState, window: Window, desired: np.ndarray, output: np.ndarray, at: int) -> None:
        """Move the state on over the part of a block that begins with its sample number `at`."""
        raise NotImplementedError
