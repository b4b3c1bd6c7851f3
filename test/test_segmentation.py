from dataclasses import replace

import numpy as np
import pytest

from ff_ros import Camera, Pipeline, read_frame
from ff_ros.evaluation.masks import score_masks
from ff_ros.geometry.box import Box
from ff_ros.geometry.transforms import apply, look_at, rigid, rotation_about_z, shift
from ff_ros.segmentation.bridging import bridges
from ff_ros.segmentation.by_depth import patches_of
from ff_ros.segmentation.masks import Masks
from ff_ros.segmentation.network import OFFSETS
from ff_ros.simulation.objects.arms import human_arm
from ff_ros.simulation.objects.shapes import shape_of_parts
from ff_ros.simulation.scene import Placed, Scene, Slab, floor_at, heaped, stand
from ff_ros.simulation.sequences import block, can
from ff_ros.simulation.tabletop import camera_of, film, orbit

LEVEL = np.eye(3)


def true_ids(result, frame):
    """The true label under most of each object's mask."""
    return {int(np.bincount(frame.labels[result.labels == each.id]).argmax()) for each in result.objects}


def masks_of_a_perfect_network(truth, sureness=5.0, leak=None):
    """`truth` is at the resolution of the network's pairs."""
    same = np.stack([np.roll(truth, -offset, (0, 1)) == truth for offset in OFFSETS], -1)
    logits = np.where(same, 5.0, -sureness).astype(np.float32)
    if leak:
        logits[leak] = 5
    foreground = np.kron(truth > 0, np.ones((2, 2), np.float32))
    camera = Camera(*foreground.shape[::-1], 200, 200, 40, 30)
    return Masks.of_patches(patches_of(foreground, logits, np.ones_like(foreground), camera), 0.0)


def test_grouping_survives_a_leak_and_reaches_across_an_occluder():
    truth = np.zeros((30, 40), int)
    truth[5:25, 2:38], truth[2:28, 18:22] = 1, 2
    labels = masks_of_a_perfect_network(truth, leak=(10, 17, 0)).labels[::2, ::2]
    assert len(np.unique(labels)) == 3
    assert labels[15, 3] == labels[15, 36] != labels[15, 20]


def test_a_doubtful_seam_lowers_both_scores():
    truth = np.zeros((30, 40), int)
    truth[5:25, 2:20], truth[5:25, 20:38] = 1, 2
    sure, doubtful = (masks_of_a_perfect_network(truth, sureness).scores for sureness in (6.0, 0.2))
    assert len(sure) == len(doubtful) == 2
    assert min(sure.values()) > 0.8 > max(doubtful.values())


def behind_a_post(*things):
    """The true labels of things along y and of a post before them, with what shows left of the post numbered apart."""
    post = stand(block(0.05, 0.07, 0.25), -0.12, 0, LEVEL)
    frame = film(Scene([post, *things]), orbit(0, 0.7, 0.5), camera_of(), np.random.default_rng(0)).decimated(4)
    is_left = np.arange(frame.camera.width) < frame.camera.width // 2
    return frame.labels + 10 * ((frame.labels > 1) & is_left), frame.depth


@pytest.mark.parametrize("yaw", [0, 0.3, -0.6])
def test_a_box_on_both_sides_of_a_post_is_one(yaw):
    labels, depth = behind_a_post(stand(block(0.06, 0.25, 0.06), 0, 0, rotation_about_z(yaw)))
    assert set(np.unique(labels)) == {0, 1, 2, 12}
    assert bridges(labels, depth) == {(2, 12)}


@pytest.mark.parametrize(
    "things",
    [
        [stand(can(0.08, 0.1), 0, y, LEVEL) for y in (-0.05, 0.05)],
        [stand(block(0.06, 0.1, 0.06), x, y, LEVEL) for x, y in ((0, -0.06), (0.03, 0.06))],
        [stand(block(0.06, 0.1, 0.06), 0, y, LEVEL) for y in (-0.156, -0.052, 0.052, 0.156)],
    ],
    ids=["two cans", "two boxes out of line", "a packed row"],
)
def test_things_on_either_side_of_a_post_stay_apart(things):
    labels, depth = behind_a_post(*things)
    assert not bridges(labels, depth)


def test_walls_floors_and_bins_are_not_objects(pipeline, scene):
    def slab(half, at):
        return Slab(half, rigid(np.eye(3), at))

    room = [slab((0.4, 0.45, 0.02), (0, 0, -0.02)), slab((9, 9, 0.02), (0, 0, -0.7)), slab((0.1, 9, 3), (0.5, 0, 0))]
    walls = [slab((0.004, 0.26, 0.04), (x, 0, 0.04)) for x in (-0.24, 0.24)]
    walls += [slab((0.24, 0.004, 0.04), (0, y, 0.04)) for y in (-0.26, 0.26)]
    frame = film(Scene(scene.objects, room + walls), orbit(0.1, 0.9, 0.9), camera_of(), np.random.default_rng(2))
    result = pipeline.complete(replace(frame, labels=None))
    assert true_ids(result, frame) == {1, 2, 3, 4, 5}
    assert result.support.normal[2] > 0.999
    assert abs(result.support.offset) < 0.003


@pytest.mark.parametrize("aim", [(0, 0), (0.3, 0.55), (-0.45, 0.6)], ids=["top", "far corner", "near corner"])
def test_a_bare_table_top_is_no_object(pipeline, aim):
    legs = [Slab((0.025, 0.025, 0.37), shift(0.4 * x, 0.5 * y, -0.38)) for x in (-1, 1) for y in (-1, 1)]
    room = Scene([], [Slab((0.45, 0.55, 0.015), shift(0, 0, -0.015)), *legs, floor_at(-0.75)])
    pose = look_at(np.array([-0.8, aim[1] + 0.2, 0.55]), np.array([*aim, -0.05]))
    frame = film(room, pose, camera_of(), np.random.default_rng(0))
    result = pipeline.complete(replace(frame, labels=None))
    is_top = apply(pose, frame.points.reshape(-1, 3))[:, 2] > -0.01
    assert (result.labels.ravel()[is_top & (frame.depth.ravel() > 0)] > 0).mean() < 0.05  # a leg may take its corner


def test_a_table_in_whole_pixels_of_disparity_joins_nothing(pipeline, frame):
    steps = 450 * 0.075 / np.rint(450 * 0.075 / frame.depth.clip(0.1)) * (frame.depth > 0)
    result = pipeline.complete(replace(frame, depth=steps, labels=None))
    assert true_ids(result, frame) == {1, 2, 3, 4, 5}
    assert max(found.box.size.max() for found in result.objects) < 0.25


def test_a_heap_of_cubes_comes_apart(pipeline):
    rng = np.random.default_rng(0)
    frame = film(heaped(rng, [block(0.03, 0.03, 0.03)] * 20, 0.07), orbit(0, 0.55, 1.45), camera_of(), rng)
    assert score_masks(pipeline.complete(replace(frame, labels=None)).labels, frame.labels, frame.depth).overlap > 0.85


def test_a_hand_that_reaches_in_is_an_object(pipeline, scene):
    arm = shape_of_parts(human_arm(np.random.default_rng(0)), 0.5)
    reaching = Scene([*scene.objects, Placed(arm, rigid(rotation_about_z(np.pi / 2), (0, -0.35, 0.2)))])
    frame = film(reaching, orbit(0), camera_of(), np.random.default_rng(0))
    assert (
        pipeline.complete(replace(frame, labels=None)).labels[(frame.labels == 6) & (frame.depth > 0)] > 0
    ).mean() > 0.9


@pytest.mark.parametrize("name", ["0_primesense", "1_primesense", "3_primesense"])
def test_a_real_tray_is_no_object(pipeline, shared_data, name):
    assert 0.01 < (pipeline.complete(read_frame(shared_data / "frames" / "heaps" / name)).labels > 0).mean() < 0.15


def test_a_workspace_a_mask_and_a_box_leave_objects_out(pipeline, frame, scene):
    unlabelled = replace(frame, labels=None)
    assert true_ids(Pipeline(workspace=[0, -1, 0, 1, 1, 1]).complete(unlabelled), frame) == {1, 3}
    assert true_ids(pipeline.complete(replace(unlabelled, exclusion=frame.labels == 1)), frame) == {2, 3, 4, 5}
    arm = Box(np.linalg.inv(frame.world_from_sensor) @ scene.objects[2].world_from_shape, np.array([0.1, 0.1, 0.22]))
    assert true_ids(pipeline.complete(replace(unlabelled, excluded_boxes=(arm,))), frame) == {1, 2, 4, 5}


def test_a_labelled_table_is_the_support_and_no_object(pipeline, frame):
    result = pipeline.complete(replace(frame, labels=frame.labels + 1))
    assert [found.id for found in result.objects] == [2, 3, 4, 5, 6]
    assert abs(result.support.offset) < 0.003
    assert "label 1 is a support" in result.notes[0]


def test_labels_by_class_are_named_but_not_an_object_behind_a_post(pipeline, frame):
    (note,) = pipeline.complete(replace(frame, labels=np.isin(frame.labels, (2, 3)))).notes
    assert "several objects" in note
    things = [stand(block(0.05, 0.07, 0.25), -0.12, 0, LEVEL), stand(block(0.06, 0.25, 0.06), 0, 0, LEVEL)]
    assert pipeline.complete(film(Scene(things), orbit(0, 0.7, 0.5), camera_of(), None)).notes == ()


def test_glass_is_reported_as_unknown(pipeline, scene):
    frame = film(scene, orbit(0), camera_of(), None)
    assert pipeline.complete(frame).unknown == []
    glass = frame.labels == 3
    (region,) = pipeline.complete(replace(frame, depth=frame.depth * ~glass, labels=None)).unknown
    assert region.contains(scene.objects[2].world_from_shape[:3, 3])


@pytest.mark.parametrize("name", ["080", "123"])
def test_real_glass_is_reported_and_its_opaque_twin_is_not(pipeline, shared_data, name):
    glass, opaque = (
        pipeline.complete(read_frame(shared_data / "frames" / "transparent" / f"{name}-{kind}"))
        for kind in ("transparent", "opaque")
    )
    assert len(glass.unknown) > len(opaque.unknown)
