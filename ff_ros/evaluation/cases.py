"""The few objects that a report shows."""

from dataclasses import dataclass

import numpy as np

from ff_ros.result import SceneObject

MOST_CASES = 6


@dataclass(frozen=True)
class Case:
    found: SceneObject
    stamp: float
    figure: str
    value: float  # lower is worse
    reference: np.ndarray  # the true surface, or what a later view measured


class WorstCases:
    """Each object's worst moment, for the worst few objects."""

    def __init__(self) -> None:
        self.cases: list[Case] = []

    def add(self, case: Case) -> None:
        ranked = sorted([*self.cases, case], key=lambda each: each.value)
        first = {each.found.id: each for each in reversed(ranked)}
        self.cases = sorted(first.values(), key=lambda each: each.value)[:MOST_CASES]
