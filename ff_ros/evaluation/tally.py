"""Running statistics in constant memory, however long the recording."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

STEP = 1.02  # percentiles of time are good to this factor


class Means:
    """Means of named figures, for each of several methods."""

    def __init__(self) -> None:
        self._sums: dict[str, dict[str, np.ndarray]] = defaultdict(lambda: defaultdict(lambda: np.zeros(2)))

    def add(self, method: str, figures: Mapping[str, float]) -> None:
        for name, value in figures.items():
            self._sums[method][name] += value, 1

    def summary(self) -> dict[str, dict[str, float]]:
        return {
            method: {name: round(float(total / count), 4) for name, (total, count) in sums.items()}
            | {"count": int(max(count for _, count in sums.values()))}
            for method, sums in self._sums.items()
        }


class Latencies:
    def __init__(self) -> None:
        self._bins: dict[str, Counter[int]] = defaultdict(Counter)

    def add(self, seconds: Mapping[str, float]) -> None:
        for stage, value in {**seconds, "total": sum(seconds.values())}.items():
            self._bins[stage][round(np.log(max(1000 * value, 0.01)) / np.log(STEP))] += 1

    def summary(self) -> dict[str, dict[str, float]]:
        """Milliseconds."""
        summary = {}
        for stage, bins in self._bins.items():
            levels, counts = zip(*sorted(bins.items()), strict=True)
            values = STEP ** np.take(levels, np.searchsorted(np.cumsum(counts) / sum(counts), (0.5, 0.95, 1 - 1e-12)))
            summary[stage] = dict(zip(("median", "p95", "max"), values.round(1).tolist(), strict=True))
        return summary
