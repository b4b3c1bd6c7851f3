"""Running statistics in constant memory, however long the recording."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

STEP = 1.02  # percentiles are good to this factor
LEAST = 0.01  # values below it count as it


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


class Histogram:
    """Of values that are not negative, such as milliseconds or millimetres."""

    def __init__(self) -> None:
        self.count, self.sum = 0, 0.0
        self._bins: Counter[int] = Counter()

    def add(self, value: float, times: int = 1) -> None:
        self._bins[round(np.log(max(value, LEAST)) / np.log(STEP))] += times
        self.count, self.sum = self.count + times, self.sum + times * value

    def quantile(self, fraction: float) -> float | None:
        if not self.count:
            return None
        levels, counts = zip(*sorted(self._bins.items()), strict=True)
        return round(STEP ** levels[np.searchsorted(np.cumsum(counts) / self.count, fraction)], 1)


class Latencies:
    """A stage that had nothing to do in a frame took no time there."""

    def __init__(self) -> None:
        self._stages: dict[str, Histogram] = defaultdict(Histogram)
        self._total = Histogram()

    def add(self, seconds: Mapping[str, float]) -> None:
        for stage in [*seconds, *self._stages.keys() - seconds.keys()]:
            self._stages[stage].add(0, times=self._total.count - self._stages[stage].count)
            self._stages[stage].add(1000 * seconds.get(stage, 0))
        self._total.add(1000 * sum(seconds.values()))

    def summary(self) -> dict[str, dict[str, float | None]]:
        """Milliseconds."""
        return {
            stage: {"mean": round(times.sum / times.count, 1)}
            | {name: times.quantile(fraction) for name, fraction in (("median", 0.5), ("p95", 0.95), ("max", 1))}
            for stage, times in (self._stages | {"total": self._total}).items()
            if times.count
        }
