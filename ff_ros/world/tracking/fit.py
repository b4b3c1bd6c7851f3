"""A track in a pose against a snapshot: how much of it that explains, and whether the track can have got there."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ff_ros.geometry.points import fraction_of
from ff_ros.geometry.transforms import apply, inverted
from ff_ros.world.likelihood import MISFIT, MOST, OVERLAP, THROUGH_COST, Evidence, compare
from ff_ros.world.noise import SIGMAS
from ff_ros.world.observation import View
from ff_ros.world.registration import GATE_M, STEP_M, Pairing, register
from ff_ros.world.snapshot import BACKGROUND, Segment, Snapshot
from ff_ros.world.surfels import PROBES
from ff_ros.world.tracking.model import Explanation
from ff_ros.world.tracking.track import Track

ROUNDS = 4  # of registration
Taken = Mapping[int, np.ndarray]  # by label: how well other tracks explain each of the mask's probes


@dataclass(frozen=True, eq=False)
class Fit:
    track: Track
    snapshot: Snapshot
    pose: np.ndarray
    label: int = 0  # of the mask that is known to be its own
    has_moved: bool = False  # if not, the pose differs from the track's only by noise, which is not passed on
    carried: tuple[np.ndarray, np.ndarray] | None = None  # its pixels, if it rides with the camera
    is_rigid: bool = True  # False: the frame shows the object, but no pose explains what it shows

    @cached_property
    def _blur(self) -> float:
        """By how much the track's pixels were larger than this frame's."""
        image, model = self.snapshot.image, self.track.model
        return max(model.pixel - float(np.linalg.norm(apply(self.pose, model.centre) - image.eye)) / image.camera.fx, 0)

    @cached_property
    def evidence(self) -> Evidence:
        return compare(self.track.probes(self.pose), self.snapshot, self._blur)

    @cached_property
    def noise(self) -> float:
        """Half the tolerance of its depth."""
        return float(self.snapshot.image.tolerance_at(apply(self.pose, self.track.model.centre))) / 2

    @cached_property
    def slack(self) -> float:
        return self.snapshot.slack_at(apply(self.pose, self.track.model.centre))

    def explain(self, points: np.ndarray) -> Explanation:
        return self.track.model.explain(apply(inverted(self.pose), points), self.track.model.leeway + self.slack)

    def covers(self, view: View) -> bool:
        return fraction_of(self.explain(view.probes.points).weights) > MOST

    @cached_property
    def explanations(self) -> dict[int, Explanation]:
        """Of the probes of each mask that it shows in, or that lies within it."""
        segments, model = self.snapshot.segments, self.track.model
        centre = apply(self.pose, model.centre).tolist()
        labels = {label for label, segment in segments.items() if math.dist(segment.centroid, centre) < model.reach}
        labels.update(np.unique(self.evidence.labels[self.evidence.matched]).tolist())
        labels = ({self.label} if self.label else labels) & segments.keys()
        return {label: self.explain(segments[label].probes.points) for label in sorted(labels)}

    def areas(self, taken: Taken | None = None) -> dict[int, float]:
        """By label, the square metres that it explains and no other track does."""
        areas = {BACKGROUND: self._area_of(self.evidence.matched & (self.evidence.labels == BACKGROUND))}
        for label, explanation in self.explanations.items():
            own = explanation.weights * (explanation.weights > (taken[label] if taken else 0))
            areas[label] = self.snapshot.segments[label].area * float(own.mean())
        return areas

    @cached_property
    def main_label(self) -> int:
        """The mask of which it explains most, or 0."""
        areas = self.areas()
        return self.label or max(areas, key=areas.__getitem__)

    def _area_of(self, probes: np.ndarray) -> float:
        return self.track.model.area * int(np.count_nonzero(probes)) / min(len(probes), PROBES)

    def score(self, taken: Taken) -> float:
        """The log-likelihood of the frame with the track here, against the frame without it."""
        return sum(self.areas(taken).values()) - THROUGH_COST * self._area_of(self.evidence.seen_through)

    def is_shown(self, taken: Taken) -> bool:
        """Whether it explains more than it would by chance where another thing touches it, and that is not taken."""
        segment = self.snapshot.segments.get(self.main_label)
        whole = min(self.track.model.area, segment.area if segment else np.inf)
        return sum(self.areas(taken).values()) > max(OVERLAP / 4 * whole, (1 - MOST) * sum(self.areas().values()))

    def agrees(self, taken: Taken) -> bool:
        """Whether it explains most of what is left of its mask, or most of what should be seen of it is."""
        evidence, label = self.evidence, self.main_label
        if label in self.explanations and fraction_of(self.explanations[label].weights[taken[label] < 1] > 0) > MOST:
            return True
        return evidence.presence > MOST

    def has_changed(self, taken: Taken) -> bool:
        """Whether it is contradicted, and yet much of its mask is its own surface, as when a box is opened."""
        if fraction_of(self.evidence.seen_through) < MISFIT or self.main_label not in self.explanations:
            return False
        explanation = self.explanations[self.main_label]
        return self.is_shown(taken) and fraction_of(explanation.matched[taken[self.main_label] < 1]) > MOST / 2

    @property
    def is_pinned(self) -> bool:
        """Unless the camera is located, a view that is cut off lacks the edges that would fix its place."""
        return bool(self.carried) or self.slack < 2 * self.noise or fraction_of(self.evidence.in_view) > 1 - MISFIT

    def distance_to(self, pose: np.ndarray) -> float:
        return self.track.motion.distance(self.pose, pose)

    @cached_property
    def nudged(self) -> "Fit":
        """Refined, unless too little of it shows for that."""
        fit = self.refined() if fraction_of(self.evidence.could_show) > OVERLAP / 2 else self
        return fit if fraction_of(fit.evidence.matched) > OVERLAP / 2 else self

    def refined(self, segment: Segment | None = None) -> "Fit":
        """Registered from this pose. A segment's points are also drawn out of space that the track saw empty."""
        track, model = self.track, self.track.model
        gate = max(GATE_M, model.radius / 2 * bool(segment or track.is_loose))

        def pairings(pose: np.ndarray) -> list[Pairing]:
            parts = track.probes(pose), model.outline.transformed(pose)
            forward = [Pairing(part, self.snapshot.image, self.snapshot.labels) for part in parts]
            if segment is None:
                return forward
            view = max(model.views, key=lambda view: view.area)
            backward = Pairing(segment.probes, view.image.transformed(pose), view.labels, (view.label,) * 2, -1)
            return [backward, *(replace(pairing, wanted=(segment.label,) * 2) for pairing in forward)]

        prior = np.diag(np.repeat([SIGMAS / gate, 2 * model.radius / STEP_M], 3) ** 2)
        pose = self.pose
        for _ in range(ROUNDS):  # the gate may close before it has arrived
            start, pose = pose, register(pairings, pose, apply(pose, model.centre), prior, gate)
            if track.motion.distance(start, pose) < gate / SIGMAS:
                break
        return replace(self, pose=pose)

    def has_left(self, place: "Fit") -> bool:
        """Whether the frame shows that the track is no longer in its last place, and may be here instead.

        That place must be seen empty. If it is only hidden, it must overlap this one, as no two things could. So a
        like thing that is put on it, or before it, is not the track.
        """
        model, now, before = self.track.model, self.evidence, place.evidence
        if self.distance_to(place.pose) < place.slack:
            return False
        if fraction_of(before.seen_through | before.bare) > fraction_of(now.seen_through | now.bare) + OVERLAP:
            return True
        move = apply(inverted(place.pose) @ self.pose, model.centre) - model.centre
        width = float(np.linalg.norm(move) - 2 * place.noise) - place.slack
        if width < 0:
            return False
        # A real move empties a strip as wide as itself, and noise only a narrow one.
        outlines = (model.outline.transformed(fit.pose) for fit in (place, self))
        left, reached = (compare(outline, self.snapshot, self._blur + width / SIGMAS) for outline in outlines)
        if fraction_of(left.seen_through) > fraction_of(reached.seen_through) + OVERLAP / 4:
            return True
        is_there = before.presence > (1 - MISFIT if model.is_cut_off else MOST / 2)
        size = np.maximum((1 - MISFIT) * model.box.size, 2 * model.radius if model.is_cut_off else STEP_M)
        own = self.explanations.get(self.main_label)
        is_alone = own is not None and fraction_of(own.foreign) < MISFIT
        return not is_there and is_alone and bool((np.abs(move @ model.box.pose[:3, :3]) < size).all())
