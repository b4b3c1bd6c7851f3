"""A hard test set: crowded, stacked scenes in which only the half-hidden objects count."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ff_ros.geometry.frame import Frame
from ff_ros.geometry.mesh import Mesh
from ff_ros.io.files.frames import write_frame
from ff_ros.io.files.owned import writing_folder
from ff_ros.io.files.results import write_mesh
from ff_ros.runtime.atomic import write_text
from ff_ros.simulation.filming import camera_on
from ff_ros.simulation.objects.shapes import ShapeSource
from ff_ros.simulation.render import render
from ff_ros.simulation.scene import Scene, arrange
from ff_ros.simulation.sensor import mislabel, sense

VISIBLE = (0.3, 0.7)  # of the silhouette that the object would have alone
FEWEST_PIXELS = 400
SEED = 314159  # training seeds are tuples of four, so they never meet these


@dataclass(frozen=True)
class HardScene:
    frame: Frame  # with labels, and no pose
    truth: dict[int, Mesh]  # of the half-hidden objects, in the optical frame

    def write(self, folder: Path) -> None:
        listing = [{"id": key, "mesh": f"true_{key}.ply", "camera_T_object": np.eye(4).tolist()} for key in self.truth]
        with writing_folder(folder, "bench accuracy") as draft:
            write_frame(draft, self.frame)
            for key, mesh in self.truth.items():
                write_mesh(draft / f"true_{key}.ply", mesh)
            write_text(draft / "objects.json", json.dumps(listing))


def hard_scenes(source: ShapeSource, seed: int) -> Iterator[HardScene]:
    """Endless."""
    rng = np.random.default_rng((SEED, seed))
    while True:
        scene = arrange(rng, 7, source, stacking=0.25)
        camera, pose = camera_on(rng, scene, 640)
        clean, labels = render(scene, camera, pose)
        depth, truth = sense(rng, clean, camera, severity=0.7), {}
        for key, placed in enumerate(scene.objects, 1):
            alone = np.count_nonzero(render(Scene([placed], []), camera.decimated(4), pose)[1]) * 16
            seen = labels == key
            if VISIBLE[0] * alone < seen.sum() < VISIBLE[1] * alone and np.count_nonzero(depth[seen]) > FEWEST_PIXELS:
                truth[key] = placed.mesh().transformed(np.linalg.inv(pose))
        if truth:
            yield HardScene(Frame(depth, camera, labels=mislabel(rng, labels)), truth)
