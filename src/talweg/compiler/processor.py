"""Which machine code this processor gets."""

import os
from functools import cache

from llvmlite import binding as llvm

_V2 = "64bit cmov crc32 cx16 cx8 fxsr mmx popcnt sahf sse sse2 sse3 sse4.1 sse4.2 ssse3"
_V3 = f"{_V2} avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"
_V4 = f"{_V3} avx512bw avx512cd avx512dq avx512f avx512vl evex512"
#: The standard levels of x86-64, widest vectors first, with their instructions as LLVM names them.
LEVELS = {"x86-64-v4": _V4.split(), "x86-64-v3": _V3.split(), "x86-64-v2": _V2.split()}
#: Numba's switches that change the code. They are often set for one run of a debugger.
SWITCHES = (
    "OPT",
    "BOUNDSCHECK",
    "LOOP_VECTORIZE",
    "SLP_VECTORIZE",
    "DEBUGINFO",
    "CPU_NAME",
    "CPU_FEATURES",
    "ENABLE_AVX",
)


@cache
def features() -> dict[str, bool]:
    """Each kind of instruction that LLVM knows of on this architecture, and whether it can be run here."""
    try:
        return dict(llvm.get_host_cpu_features())
    except RuntimeError:
        return {}


@cache
def exact() -> str:
    """A description that only processors of this very model share."""
    return f"{llvm.get_host_cpu_name()} {sorted(name for name, present in features().items() if present)}"


def levels() -> list[str]:
    """The levels that this processor can run, best first. One that has no standard level is a level of its own."""
    known = features()
    runnable = [level for level, names in LEVELS.items() if all(known.get(name, True) for name in names)]
    return (runnable if known.get("sse2") else []) or [exact()]


def switches() -> dict[str, str]:
    """Those of Numba's switches that are set."""
    return {name: os.environ[name] for name in (f"NUMBA_{each}" for each in SWITCHES) if name in os.environ}


def switches_for(level: str) -> dict[str, str]:
    """The switches under which Numba tunes its code for this processor, but uses only the level's instructions."""
    if level not in LEVELS:
        return {}
    allowed = (("+" if name in LEVELS[level] else "-") + name for name in features())
    return {"NUMBA_CPU_FEATURES": ",".join(sorted(allowed))}
