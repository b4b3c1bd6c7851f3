"""What the pipeline answers. In metres: in the world if the frame had a pose, else in the sensor's frame."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ff_ros.completion.surface import Cloud
from ff_ros.geometry.box import Box
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.transforms import apply
from ff_ros.segmentation.holes import unknown_regions
from ff_ros.segmentation.masks import Masks, enlarged


@dataclass(frozen=True)
class SceneObject:
    id: int
    label: str  # the prompt's words for it, or "object"
    score: float  # the segmenter's
    mesh: Mesh  # closed, wound outward
    cloud: Cloud
    box: Box
    samples: tuple[Mesh, ...] = ()  # other plausible shapes

    def transformed(self, target_from_source: np.ndarray) -> "SceneObject":
        return replace(
            self,
            mesh=self.mesh.transformed(target_from_source),
            cloud=self.cloud.transformed(target_from_source),
            box=self.box.transformed(target_from_source),
            samples=tuple(sample.transformed(target_from_source) for sample in self.samples),
        )


@dataclass(frozen=True)
class Result:
    objects: list[SceneObject]  # seen in this frame, in order of id
    hidden: list[SceneObject]  # seen lately, out of sight now, and not seen to have gone
    support: Plane | None
    frame: Frame
    seconds: dict[str, float]
    masks: Masks = field(repr=False)  # at the working resolution, before ids were given
    ids: dict[int, int] = field(repr=False)  # of those masks
    step: int = field(repr=False)  # from the frame's resolution to the working one
    max_range: float = field(repr=False)

    @cached_property
    def labels(self) -> np.ndarray:
        """Each pixel's object id as uint16, 0 for none."""
        table = np.zeros(int(self.masks.labels.max()) + 1, np.uint16)
        table[list(self.ids)] = list(self.ids.values())
        return table[enlarged(self.masks.labels, self.frame.depth, self.step)]

    @cached_property
    def unknown(self) -> list[Box]:
        """Places on the support that gave no depth, as glass does."""
        return unknown_regions(self.frame, self.support, self.max_range) if self.support else []

    def background(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The measured points that belong to no object, and their colours."""
        window = (slice(None, None, self.step),) * 2
        chosen = (self.frame.depth[window] > 0) & (self.labels[window] == 0)
        points = apply(self.frame.world_from_optical, self.frame.points[window][chosen])
        return points, self.frame.colors_at(window, chosen)
