"""What assembly answers, and what a user can tell it. Pieces go by name, and lengths are in the input's unit."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from ff_ros.assembly.fragment import Fragment
from ff_ros.geometry.transforms import apply, rigid

if TYPE_CHECKING:
    from ff_ros.assembly.work import Work


@dataclass(frozen=True, eq=False)
class Join:
    source: str
    target: str
    target_from_source: np.ndarray
    confidence: float  # the verifier's, even where the user has pinned it
    pinned: bool = False
    alternatives: tuple["Join", ...] = ()  # other places for the source, the most likely first
    contact: float = 0.0  # the area over which the two touch
    overlap: float = 0.0  # the area of either that lies within the other
    gap: float | None = None  # the mean distance between their faces, where those are opposed and near


@dataclass(frozen=True, eq=False)
class Pin:
    """Two pieces that the user knows to join: in this pose, or else in the best one that can be found.

    A `rejected` pin says the opposite: they may join, but not in this pose.
    """

    source: str
    target: str
    target_from_source: np.ndarray | None = None
    rejected: bool = False
    digests: tuple[str, str] | None = None  # of the two fragments that the pose was meant for


@dataclass(frozen=True, eq=False)
class Placement:
    fragment: Fragment
    pose: np.ndarray  # assembly from fragment. Within a group it is vouched for; between groups it is a guess
    group: int  # 0 is the largest
    confidence: float  # of the weakest join between it and its group's largest piece; 0 for a piece on its own
    cloud: np.ndarray = field(repr=False)  # its surface, thinned: positions and normals in the fragment's frame


@dataclass(frozen=True, eq=False)
class Assembly:
    placements: dict[str, Placement]  # group by group, the largest piece of each first
    joins: tuple[Join, ...]  # the sure and the pinned ones, which make the groups
    guesses: tuple[Join, ...]  # joins between groups that are worth a look, the likeliest first
    skipped: dict[str, str]  # pieces that could not be used, and why
    spacing: float  # of the samples that were matched
    seconds: float
    notes: dict[str, str] = field(default_factory=dict)  # about pieces that are copies, or of an odd size
    rejected: tuple[Pin, ...] = ()  # the poses that the user ruled out
    work: "Work | None" = field(default=None, repr=False)  # of a crate: pass it on, and the next run reuses it

    @property
    def groups(self) -> list[list[str]]:
        groups: dict[int, list[str]] = {}
        for name, placement in self.placements.items():
            groups.setdefault(placement.group, []).append(name)
        return list(groups.values())

    def summary(self) -> str:
        pinned = sum(join.pinned for join in self.joins)
        counts = [f"{len(self.placements)} pieces", f"{len(self.joins) - pinned} sure joins"]
        if pinned:
            counts.append(f"{pinned} pinned")
        return ", ".join([*counts, f"{len(self.groups)} group(s)"])

    def poses_apart(self) -> dict[str, np.ndarray]:
        """Poses that show only what is sure: the first group as it is, and the others in a row beside it."""
        poses: dict[str, np.ndarray] = {}
        edge, middle = 0.0, np.zeros(3)
        for index, names in enumerate(self.groups):
            members = [self.placements[name] for name in names]
            points = np.concatenate([apply(member.pose, member.cloud[:, :3]) for member in members])
            low, high = points.min(0), points.max(0)
            if index == 0:
                edge, middle = low[0], (low + high) / 2
            translation = np.array([edge - low[0], *(middle - (low + high) / 2)[1:]])
            poses |= {name: rigid(np.eye(3), translation) @ self.placements[name].pose for name in names}
            edge += 1.1 * (high[0] - low[0]) + 4 * self.spacing
        return poses
