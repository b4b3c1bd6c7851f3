"""What the pipeline answers. In metres: in the world if the frame had a pose, else in the sensor's frame."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ff_ros.completion.cloud import Cloud
from ff_ros.completion.shape import PosedShape
from ff_ros.geometry.box import Box
from ff_ros.geometry.camera import depth_tolerance
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.working_frame import working_step
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.transforms import apply, inverted
from ff_ros.segmentation.masks import enlarged
from ff_ros.segmentation.scope import allowed_pixels
from ff_ros.world.observation import View
from ff_ros.world.surroundings.space import Support, UnknownRegion

NEIGHBOURS = np.concatenate([np.eye(3), -np.eye(3), np.eye(3) / 2, -np.eye(3) / 2])
LEFT_OUT = {
    "max_range": "farther than max_range",
    "workspace": "outside the workspace",
    "max_objects": "beyond the nearest max_objects",
}


@dataclass(frozen=True, eq=False)
class SceneObject:
    id: int
    label: str  # the prompt's words for it, or "object"
    score: float  # the probability that its mask is one whole object; with a prompt, how well it matches
    shape: PosedShape = field(repr=False)
    velocity: np.ndarray  # (6,): of the box's centre in m/s, then of its turning in rad/s
    views_dropped: int  # how often no rigid motion explained a new view, so that its shape was begun again
    rests_on: str = ""  # `support_N` or `object_N`; empty while it is held, or if that was not seen

    @property
    def is_completed(self) -> bool:
        """False if too little was seen for a guess. It is then an obstacle of what was measured, and no target."""
        return self.shape.is_completed

    @property
    def mesh(self) -> Mesh:
        """Closed, and wound outward."""
        return self.shape.mesh

    @property
    def cloud(self) -> Cloud:
        return self.shape.cloud

    @property
    def box(self) -> Box:
        return self.shape.box

    @property
    def samples(self) -> tuple[Mesh, ...]:
        """Other plausible shapes."""
        return self.shape.samples

    @property
    def covariance(self) -> np.ndarray:
        """(6, 6) of the box's pose: x, y, z, then turns about them. It is large about an axis of symmetry."""
        return self.shape.covariance

    @property
    def shape_version(self) -> int:
        """Changes with the shape, but not with its pose."""
        return self.shape.completion.version

    def transformed(self, target_from_source: np.ndarray) -> "SceneObject":
        shape = PosedShape(self.shape.completion, target_from_source @ self.shape.pose)
        velocity = self.velocity.reshape(2, 3) @ target_from_source[:3, :3].T
        return replace(self, shape=shape, velocity=velocity.ravel())


@dataclass(frozen=True)
class Result:
    frame: Frame  # with its pose as it was found to be
    objects: list[SceneObject]  # in sight, in order of id
    hidden: list[SceneObject]  # known, out of sight, and not seen to have gone
    support: Plane | None  # the one that most of this frame's objects stand on
    supports: list[Support]  # all that are known
    unknown: list[UnknownRegion]  # places on a support that gave no depth, as glass does
    surroundings: np.ndarray = field(repr=False)  # (n, 3): walls, bins and all else that any camera has measured
    views: dict[int, View] = field(repr=False)  # what this frame alone measured of each object, by id
    id_image: np.ndarray = field(repr=False)  # `labels`, at the working resolution
    masks_stamp: float  # of the image that the masks came from; a slow text model leaves it behind the frame's
    keyframe_stamp: float  # of the last frame that was segmented and tracked. This one has shown nothing new since
    prompted: bool  # the objects were chosen by a prompt, so their scores say how well they match it
    left_out: dict[str, int]  # objects that were seen and not completed, by the setting that says so
    seconds: dict[str, float]  # by stage
    notes: tuple[str, ...] = ()  # what is doubtful about the masks

    @property
    def masks_pending(self) -> bool:
        """Whether a text model has yet to answer, so that no objects does not mean that none is there."""
        return self.masks_stamp == -np.inf

    @property
    def why_empty(self) -> str:
        """Why no object is in sight; empty if one is."""
        if self.objects:
            return ""
        if self.left_out:
            return ", ".join(f"{count} {LEFT_OUT[setting]}" for setting, count in self.left_out.items())
        if self.masks_pending:
            return "the text model has not answered yet"
        if self.prompted:
            return "nothing matches the prompt"
        if self.frame.labels is not None:
            return "the label image marks nothing that has depth"
        return "nothing stands above the support" if self.support else "neither an object nor a support is in view"

    @cached_property
    def labels(self) -> np.ndarray:
        """Each pixel's object id as uint16, 0 for none."""
        ids = enlarged(self.id_image, self.frame.depth, working_step(self.frame))
        return (ids * (self.frame.depth > 0) if self.frame.labels is None else ids).astype(np.uint16)

    def background(self, with_excluded: bool = True) -> tuple[np.ndarray, np.ndarray | None]:
        """The measured points (n, 3) that no object's shape holds, and their colours. Excluded ones are the robot's."""
        frame = self.frame.decimated(working_step(self.frame))
        chosen = (frame.depth > 0) & (self.id_image == 0)
        pixels = np.nonzero((frame.depth > 0) & (self.id_image > 0))
        masked, ids = apply(frame.world_from_optical, frame.points[pixels]), self.id_image[pixels]
        loose = np.ones(len(ids), bool)
        for found in self.objects:
            own = ids == found.id
            loose[own] = ~_holds(found.shape, masked[own], depth_tolerance(frame.depth[pixels][own]))
        chosen[pixels] = loose
        if not with_excluded:
            chosen &= allowed_pixels(frame)
        points = frame.points.reshape(-1, 3).compress(chosen.ravel(), axis=0)
        return apply(frame.world_from_optical, points), frame.colors_at(np.s_[:, :], chosen)


def _holds(shape: PosedShape, points: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """Whether each point is inside the shape, or within its tolerance of that."""
    solid, points = shape.completion.solids[0], apply(inverted(shape.pose), points)
    inside = solid.at(points) > 0
    for direction in NEIGHBOURS:
        rest = np.flatnonzero(~inside)
        inside[rest] = solid.at(points[rest] + tolerance[rest, None] * direction) > 0
    return inside
