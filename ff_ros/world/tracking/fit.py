"""A track in a pose against a snapshot, and what evidence it takes to say that the track has moved there."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ff_ros.geometry.points import fraction_of
from ff_ros.geometry.transforms import apply, inverted
from ff_ros.world.likelihood import MISFIT, MOST, OVERLAP, Evidence, compare
from ff_ros.world.noise import SIGMAS
from ff_ros.world.registration import Pairing, register
from ff_ros.world.snapshot import ROBOT, Segment, Snapshot
from ff_ros.world.tracking.model import Explanation
from ff_ros.world.tracking.track import Track

STEP_M = 0.01  # the sigma of a move that nothing predicted
GATE_M = SIGMAS * STEP_M


@dataclass(eq=False)
class Fit:
    track: Track
    snapshot: Snapshot
    pose: np.ndarray  # the track's own pose, the very array, if it has not moved
    label: int = 0  # of the mask that it was searched for in
    exact_pose: np.ndarray | None = None  # as registered, where that is too slight a change to pass on
    is_rigid: bool = True  # False: the frame shows the object, but no pose explains what it shows

    @property
    def slack(self) -> float:
        """A pose that was registered has taken up the camera's error."""
        return self.snapshot.slack if self.pose is self.track.pose else 0.0

    @cached_property
    def evidence(self) -> Evidence:
        return compare(self.track.probes(self.pose), self.snapshot, self.slack)

    @property
    def main_label(self) -> int:
        return self.label or self.evidence.main_label

    def explain(self, points: np.ndarray) -> Explanation:
        return self.track.model.explain(apply(inverted(self.pose), points), self.slack)

    @cached_property
    def explanations(self) -> dict[int, Explanation]:
        """Of the probes of each mask that it shows in."""
        labels = {self.label, *np.unique(self.evidence.labels[self.evidence.matched]).tolist()}
        segments = self.snapshot.segments
        return {label: self.explain(segments[label].probes.points) for label in sorted(labels & segments.keys())}

    def distance_to(self, pose: np.ndarray) -> float:
        return self.track.motion.distance(self.pose, pose)

    def refined(self, segment: Segment | None = None, gate: float = GATE_M) -> "Fit":
        """Registered from this pose, or in the track's own if it has not clearly moved.

        With a segment, that mask's points are also drawn out of space that the track's views saw empty.
        """
        track, model = self.track, self.track.model
        if segment is None and not (self.evidence.in_view & (self.evidence.labels != ROBOT)).any():
            return self

        def pairings(pose: np.ndarray) -> list[Pairing]:
            parts = track.probes(pose), model.outline.transformed(pose)
            forward = [Pairing(part, self.snapshot.image, self.snapshot.labels) for part in parts]
            if segment is None:
                return forward
            view = max(model.views, key=lambda view: view.area)
            backward = Pairing(segment.probes, view.image.transformed(pose), view.labels, (view.label,) * 2, -1)
            return [backward, *(replace(pairing, wanted=(segment.label,) * 2) for pairing in forward)]

        prior = np.diag(np.repeat([SIGMAS / gate, 2 * model.radius / STEP_M], 3) ** 2)
        pose = register(pairings, self.pose, apply(self.pose, model.centre), prior, gate)
        if self.distance_to(pose) > gate / 2:  # the gate has closed before it arrived
            pose = register(pairings, pose, apply(pose, model.centre), prior, gate)
        fit = replace(self, pose=pose)
        still = self if self.pose is track.pose else replace(self, pose=track.pose)
        distance = fit.distance_to(track.pose)
        if fit._has_clearly_moved(still, distance, is_predicted=self is not still):
            return fit
        if distance < model.leeway / 2 and fit.evidence.score > still.evidence.score + OVERLAP:
            still.exact_pose = fit.pose
        return still

    def _has_clearly_moved(self, still: "Fit", distance: float, is_predicted: bool) -> bool:
        """Beyond the noise, and out of space that is seen empty, or as predicted onto what is plainly its own."""
        track, snapshot = self.track, self.snapshot
        noise = float(snapshot.image.tolerance_at(track.centre)) / (1 if track.is_still else 2) + snapshot.slack
        now, before = self.evidence, still.evidence
        if distance < noise:
            return now.is_sound and before.contradiction > 2 * MISFIT
        if now.contradiction > max(before.contradiction, MISFIT) or fraction_of(now.sunk & ~before.sunk) > MISFIT:
            return False
        if (self.label and now.score > before.score + OVERLAP) or before.contradiction - now.contradiction > MISFIT:
            return True
        if fraction_of(now.matched[now.in_view & (now.labels != ROBOT) & now.facing]) < MOST:
            return False
        if is_predicted and now.score > before.score:
            return True
        # A real move empties a strip as wide as itself, and noise only a narrow one.
        width = float(np.linalg.norm(apply(self.pose, track.model.centre) - track.centre)) - noise
        if width < 0 or now.score < before.score - OVERLAP / 2 - snapshot.slack / noise:
            return False
        outlines = (track.model.outline.transformed(fit.pose) for fit in (still, self))
        left, reached = (compare(outline, snapshot, width / SIGMAS) for outline in outlines)
        return fraction_of(left.seen_through) > fraction_of(reached.seen_through) + OVERLAP / 4

    def is_possible(self) -> bool:
        """Whether the track may have come here from afar. A like thing put on it, or before it, is not the track.

        Its last place must be seen empty. If that is only hidden, it must overlap this one, as no two things could.
        """
        track, model = self.track, self.track.model
        place = Fit(track, self.snapshot, track.pose).evidence
        empty = fraction_of(place.seen_through | place.bare)
        if empty > max(OVERLAP, 2 * MISFIT * fraction_of(place.matched)) or not track.is_still:
            return True
        now, is_there = self.evidence, fraction_of(place.matched) > MOST / 2 and not model.is_cut_off
        if is_there or fraction_of(now.matched[now.facing & now.in_view]) < MOST:
            return False
        move = apply(inverted(track.pose) @ self.pose, model.centre) - model.centre
        return bool((np.abs(move @ model.box.pose[:3, :3]) < (1 - MISFIT) * model.box.size).all())
