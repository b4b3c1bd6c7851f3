"""Simulated objects, seen through the code that sees real ones."""

from collections.abc import Iterator

from numpy.random import Generator
from scipy.spatial.transform import Rotation

from ff_ros.geometry.frame import Frame
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.transforms import inverted, rigid, unit
from ff_ros.simulation.filming import random_shot
from ff_ros.simulation.harsh_sensor import sense_harshly
from ff_ros.simulation.layouts import Meshes, random_layout
from ff_ros.simulation.scene import SUPPORT, Placed, Scene
from ff_ros.simulation.sensor import mislabel, warped
from ff_ros.world.observation import Observation, View
from ff_ros.world.views import views_of

SHOTS_A_LAYOUT = 4
FEWEST_POINTS = 50
SCREEN_FRACTION = 0.25
SUPPORT_KNOWN = 0.9
FUSED_FRACTION = 0.3  # of the objects, which also give an example of several views
MOST_FUSED = 3
REGISTRATION_ERROR_M = 0.0007
REGISTRATION_ERROR_RAD = 0.005


def observations(rng: Generator, meshes: Meshes, width: int) -> Iterator[tuple[Observation, Placed]]:
    """An endless stream of objects as the pipeline would see them in images `width` wide, each with its truth."""
    while True:
        layout = random_layout(rng, meshes)
        measured_support = Plane(unit(SUPPORT.normal + rng.normal(0, 0.004, 3)), rng.normal(0, 0.001))
        support = measured_support if rng.random() < SUPPORT_KNOWN else None
        shots = [_views(rng, layout, meshes, support, width) for _ in range(SHOTS_A_LAYOUT)]
        for label, placed in enumerate(layout.objects, 1):
            views = [shot[label] for shot in shots if label in shot and len(shot[label].points) >= FEWEST_POINTS]
            for view in views:
                yield Observation((view,), support), placed
            if len(views) > 1 and rng.random() < FUSED_FRACTION:
                others = views[1 : rng.integers(2, MOST_FUSED + 1)]
                yield Observation((views[0], *(_misregistered(rng, view) for view in others)), support), placed


def _views(rng: Generator, layout: Scene, meshes: Meshes, support: Plane | None, width: int) -> dict[int, View]:
    shot = random_shot(rng, layout, meshes, width, SCREEN_FRACTION)
    if not shot.labels.any():
        return {}
    depth = warped(rng, sense_harshly(rng, shot.depth, shot.labels, shot.camera))
    labels = mislabel(rng, shot.labels)
    if rng.random() < 0.35:  # segmentation by depth loses the rim that touches the support, and all without depth
        height = SUPPORT.transformed(inverted(shot.world_from_optical)).height(shot.camera.unproject(depth))
        labels = shot.labels * ((height > rng.uniform(0.001, 0.007)) & (depth > 0))
    if rng.random() < 0.04:  # a cloud of the objects alone
        depth = depth * (labels > 0)
    return views_of(Frame(depth, shot.camera, world_from_sensor=shot.world_from_optical), labels, lambda _: support)


def _misregistered(rng: Generator, view: View) -> View:
    rotation = Rotation.from_rotvec(rng.normal(0, REGISTRATION_ERROR_RAD, 3)).as_matrix()
    return view.transformed(
        rigid(rotation, view.centroid - rotation @ view.centroid + rng.normal(0, REGISTRATION_ERROR_M, 3))
    )
