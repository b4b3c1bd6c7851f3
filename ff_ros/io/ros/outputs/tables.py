"""The fields of the clouds that we publish, as structured arrays."""

from collections.abc import Sequence

import numpy as np

from ff_ros.completion.cloud import NO_POINTS, Cloud
from ff_ros.geometry.transforms import apply
from ff_ros.io.files.picture import color_of
from ff_ros.io.ros.clouds import packed_rgb, table_of
from ff_ros.result import Result, SceneObject


def objects_table(objects: Sequence[SceneObject], own_colors: bool) -> np.ndarray:
    """The fields of `~/objects`. Without colours of their own, objects are coloured by id."""

    def rows(key: int, cloud: Cloud) -> np.ndarray:
        colors = cloud.colors if own_colors else np.broadcast_to(color_of(key), cloud.points.shape)
        columns = {"x y z": cloud.points, "normal_x normal_y normal_z": cloud.normals, "rgb": packed_rgb(colors)}
        columns["instance"] = np.full(len(cloud.points), key, np.uint32)
        return table_of(columns | {"confidence": cloud.confidence, "measured": cloud.measured})

    return np.concatenate([rows(0, NO_POINTS), *(rows(found.id, found.cloud) for found in objects)])


def scene_table(result: Result, objects: np.ndarray) -> np.ndarray:
    """The measured background, then exactly the points of `objects`."""
    points, colors = result.background()
    colors = np.full(points.shape, 200) if colors is None else colors
    columns = {"x y z": points, "rgb": packed_rgb(colors), "instance": np.zeros(len(points), np.uint32)}
    background = table_of(columns | {"measured": np.ones(len(points), bool)})
    return np.concatenate([background, objects[list(background.dtype.names or ())].astype(background.dtype)])


def samples_table(objects: Sequence[SceneObject]) -> np.ndarray:
    """The vertices of each object's other plausible shapes, numbered from 1."""
    shapes = [(0, 0, np.zeros((0, 3)))]
    shapes += [(found.id, number, mesh.vertices) for found in objects for number, mesh in enumerate(found.samples, 1)]
    keys, numbers, vertices = zip(*shapes, strict=True)
    counts = [len(points) for points in vertices]
    tags = {
        "instance": np.repeat(np.array(keys, np.uint32), counts),
        "sample": np.repeat(np.array(numbers, np.uint32), counts),
    }
    return table_of({"x y z": np.concatenate(vertices)} | tags)


def target_table(target: SceneObject | None) -> np.ndarray:
    """Exactly six fields: GPD ignores the normals of a cloud that has more."""
    cloud = target.cloud if target else NO_POINTS
    return table_of({"x y z": cloud.points, "normal_x normal_y normal_z": cloud.normals})


def background_table(result: Result, input_from_sensor: np.ndarray) -> np.ndarray:
    """The points that are neither object nor robot, in the frame from whose origin an octomap must cast rays."""
    world_from_input = np.eye(4) if result.frame.world_from_sensor is None else result.frame.world_from_sensor
    points = result.background(with_excluded=False)[0]
    return table_of({"x y z": apply(np.linalg.inv(world_from_input @ input_from_sensor), points)})
