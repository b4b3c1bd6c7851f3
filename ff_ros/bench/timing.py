"""Timing calls, and the table that benchmarks print."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Timing:
    case: str
    ms: float
    parts: Mapping[str, float] = field(default_factory=dict)  # stages in ms, and counts

    def __str__(self) -> str:
        return f"{self.case:<58}{self.ms:>12,.1f} ms  " + "  ".join(
            f"{name} {value:.4g}" for name, value in self.parts.items()
        )


def timed(case: str, call: Callable[[], Mapping[str, float] | None], repeats: int, warm_up: bool = True) -> Timing:
    """Medians of the call's time and of the figures that it returns."""
    if warm_up:
        call()
    times, figures = [], []
    for _ in range(repeats):
        began = time.perf_counter()
        figures.append(call() or {})
        times.append(1000 * (time.perf_counter() - began))
    return Timing(
        case,
        float(np.median(times)),
        {name: float(np.median([run.get(name, 0) for run in figures])) for name in figures[0]},
    )
