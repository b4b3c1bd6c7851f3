from dataclasses import replace

import numpy as np
import pytest

from ff_ros import read_frame
from ff_ros.geometry.transforms import look_at, rigid, rotation_about_z, shift
from ff_ros.simulation.scene import Placed, Scene, Slab, floor_at, stand
from ff_ros.simulation.sequences import block, can
from ff_ros.simulation.tabletop import camera_of, film, orbit

LEVEL = np.eye(3)


@pytest.mark.parametrize("eye_height", [0.12, -0.15])
def test_a_shelf_gives_a_level_support_or_none(pipeline, eye_height):
    boards = [Slab((0.15, 0.3, 0.01), shift(0, 0, z)) for z in (-0.01, 0.25)]
    walls = [Slab((0.01, 2, 2), shift(0.16, 0, 0)), *(Slab((0.15, 0.01, 2), shift(0, y, 0)) for y in (-0.3, 0.3))]
    scene = Scene([stand(can(0.07, 0.12), -0.09, 0, LEVEL)], boards + walls)
    result = pipeline.complete(film(scene, look_at((-0.7, 0, eye_height), (0, 0, 0.08)), camera_of(), None))
    assert (result.support is None) == (eye_height < 0)
    assert result.support is None or (result.support.normal[2] > 0.999 and abs(result.support.offset) < 0.003)
    assert np.sort(result.objects[0].box.size)[1] < 0.1


def test_objects_on_two_levels_each_reach_their_own(pipeline):
    step = Slab((0.15, 0.15, 0.06), shift(0, 0.2, 0.06))
    things = [stand(can(), 0, -0.15, LEVEL), Placed(can(), shift(0, 0.2, 0.17))]
    result = pipeline.complete(film(Scene(things, [floor_at(0), step]), orbit(0, 0.9), camera_of(), None))
    assert np.allclose(sorted(each.plane.offset for each in result.supports), (0, 0.12), atol=0.003)
    assert np.allclose([each.mesh.vertices[:, 2].min() for each in result.objects], (0, 0.12), atol=0.005)


def test_the_side_of_a_full_tote_is_no_support(pipeline):
    boxes = [stand(block(0.145, 0.145, 0.1), x, y, LEVEL) for x in (-0.075, 0.075) for y in (-0.075, 0.075)]
    walls = [Slab((0.005, 0.16, 0.2), rigid(rotation_about_z(n * np.pi / 2)) @ shift(0.155, 0, 0.2)) for n in range(4)]
    frame = film(Scene(boxes, walls), look_at((0.001, 0, 0.75), (0, 0, 0)), camera_of(), None)
    support = pipeline.complete(frame).support
    assert support is None or support.normal[2] > 0.99


@pytest.mark.parametrize("height", [0.03, 0.06])
def test_a_slice_through_a_bins_walls_is_no_second_support(pipeline, height):
    things = [stand(block(0.06, 0.06, height), x, y, LEVEL) for x, y in ((-0.17, 0.12), (0.17, -0.12), (0.17, 0.12))]
    walls = [Slab((0.004, 0.17, 0.05), shift(x, 0, 0.05)) for x in (-0.214, 0.214)]
    walls += [Slab((0.22, 0.004, 0.05), shift(0, y, 0.05)) for y in (-0.164, 0.164)]
    overhead = look_at((0.001, 0, 0.6), (0, 0, 0))
    result = pipeline.complete(
        film(Scene(things, [floor_at(0), *walls]), overhead, camera_of(), np.random.default_rng(0))
    )
    assert [round(each.plane.offset, 2) for each in result.supports] == [0]
    assert max(each.mesh.vertices[:, 2].min() for each in result.objects) < 0.006


def test_a_world_whose_z_is_not_up_still_has_its_table(pipeline, frame):
    y_up = rigid([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
    support = pipeline.complete(replace(frame, world_from_sensor=y_up @ frame.world_from_sensor)).support
    assert support.normal[1] > 0.999


def test_a_real_shelf_gives_a_level_support_or_none(pipeline, shared_data):
    support = pipeline.complete(read_frame(shared_data / "frames" / "cells" / "shelf")).support
    assert support is None or support.normal[2] > np.cos(np.radians(20))
