"""One object's score in one frame."""

from dataclasses import dataclass, field

import numpy as np

from ff_ros.result import SceneObject

BAD_F1 = 0.7  # about what the measured points score with no completion


@dataclass(frozen=True)
class Check:
    found: SceneObject | None  # the shape that was scored; None if a true object was missed
    f1: float
    reference: np.ndarray = field(repr=False)  # (n, 3): the true surface, or what only a later view measured
    true_key: int | None = None  # None where the check is against a later view
