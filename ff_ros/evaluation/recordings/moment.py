"""One served frame, and all that was found out about it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ff_ros.evaluation.checks import BAD_F1, Check
from ff_ros.evaluation.truth import pair_with_truth
from ff_ros.io.ros.outputs.answer import Answer
from ff_ros.result import Result, SceneObject


@dataclass(frozen=True)
class Moment:
    camera: str
    time: float  # of recording
    answer: Answer
    seconds: dict[str, float]  # by stage
    checks: list[Check]  # against the truth where there is any, and else against this view
    true_names: Mapping[int, str]
    without_depth: list[str]  # the objects that lie in the image where it has none
    replaced: dict[int, int]  # the id that each new one has taken over from
    jitter_mm: dict[int, float]  # by id
    warnings: list[str]

    @property
    def result(self) -> Result:
        return self.answer.result

    @property
    def stamp(self) -> float:
        return self.result.frame.stamp

    @property
    def in_view(self) -> list[SceneObject]:
        """Of this frame's camera. The result also has those of the others."""
        return [found for found in self.result.objects if found.id in self.result.views]

    @property
    def f1(self) -> float | None:
        return float(np.mean([check.f1 for check in self.checks])) if self.checks else None

    @cached_property
    def left_out(self) -> dict[str, int]:
        """By setting, the objects that are probably wanted. What is always beyond `max_range` is the room."""
        result, counts = self.result, self.result.left_out
        known = {found.id: found.cloud.points for found in result.hidden} if counts.get("max_range") else {}
        known_in_view = len(pair_with_truth(replace(result, objects=[]), known))
        too_far = min(counts.get("max_range", 0), known_in_view)
        return +Counter(max_objects=counts.get("max_objects", 0), max_range=too_far)

    @cached_property
    def faults(self) -> list[str]:
        """What makes it a bad frame."""
        faults = [
            f"object {check.found.id} scores {check.f1:.2f}"
            if check.found
            else f"{self.true_names[check.true_key or 0]} is missed"
            for check in self.checks
            if check.f1 < BAD_F1
        ]
        faults += [f"{setting} leaves {count} out" for setting, count in self.left_out.items()]
        faults += [f"{name} has no depth" for name in self.without_depth]
        return faults + [f"id {old} becomes {new}" for new, old in self.replaced.items()]

    @property
    def badness(self) -> tuple[int, float]:
        return len(self.faults), -2.0 if self.f1 is None else -self.f1
