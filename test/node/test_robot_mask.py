import json
from dataclasses import replace
from urllib.parse import quote

import numpy as np
import pytest
import trimesh
from helpers import header
from scipy import ndimage

from ff_ros import InputError
from ff_ros.cli.main import main
from ff_ros.geometry.transform_tree import MissingTransform, TransformTree
from ff_ros.io.bags.bag import bag_messages
from ff_ros.io.bags.writer import writing_bag
from ff_ros.io.robot.cell import cell_links
from ff_ros.io.robot.mask import robot_of_file, robot_of_text
from ff_ros.io.robot.urdf import read_links
from ff_ros.io.ros.camera_messages import camera_messages

PADDING_M = 0.015
BOTTLE, BALL = 3, 5  # their labels


def urdf(joint="revolute", **links):
    """Each link is the XML inside it, and hangs from `base`."""
    parts = [
        f'<link name="{name}">{inside}</link>'
        f'<joint name="to_{name}" type="{joint}"><parent link="base"/><child link="{name}"/></joint>'
        for name, inside in links.items()
    ]
    return f'<?xml version="1.0" encoding="utf-8"?>\n<robot name="arm"><link name="base"/>{"".join(parts)}</robot>'


def shape(geometry, tag="visual", origin=""):
    return f"<{tag}>{origin}<geometry>{geometry}</geometry></{tag}>"


SPHERE = shape('<sphere radius="0.035"/>')


@pytest.fixture
def tree(frame, scene):
    tree = TransformTree()
    tree.add("base", "camera", frame.world_from_sensor, None)
    for stamp in (9.0, 10.0):
        for name, label in {"bottle": BOTTLE, "ball": BALL}.items():
            tree.add("base", name, scene.objects[label - 1].world_from_shape, stamp)
    return tree


def assert_masks_only(robot, tree, frame, label):
    mask, wanted = robot.posed(tree, "camera", 9.5)(frame).exclusion, frame.labels == label
    assert mask[wanted].mean() > 0.995
    assert not (mask & ~ndimage.binary_dilation(wanted, iterations=65)).any()
    assert mask[(frame.labels > 0) & ~wanted].mean() < 0.01


@pytest.mark.parametrize(
    "inside",
    [
        SPHERE,
        shape('<box size="0.07 0.07 0.07"/>', "collision"),
        shape('<cylinder radius="0.035" length="0.07"/>', origin='<origin rpy="1.57 0 0"/>'),
        shape('<capsule radius="0.035" length="0.001"/>'),
        shape('<mesh filename="package://nowhere/hand.dae"/>') + shape('<sphere radius="0.035"/>', "collision"),
    ],
)
def test_a_primitive_masks_its_own_pixels_even_where_they_have_no_depth(frame, tree, inside):
    robot = robot_of_text(urdf(ball=inside), PADDING_M)
    assert_masks_only(robot, tree, frame, BALL)
    assert_masks_only(robot, tree, replace(frame, depth=frame.depth * (frame.labels != BALL)), BALL)
    assert (robot.faults + robot.notes, robot.masked_links) == ([], 1)


@pytest.mark.parametrize("suffix", ["stl", "obj", "dae", "glb", "unturned.glb"])
def test_a_mesh_is_found_by_its_package_and_scaled(frame, scene, tree, tmp_path, monkeypatch, suffix):
    mesh, folder = scene.objects[BOTTLE - 1].shape.mesh(), tmp_path / "share" / "arm" / "meshes"
    folder.mkdir(parents=True)
    file, vertices = folder / f"my link.{suffix}", 1000 * (mesh.vertices - (0, 0, 1))
    trimesh.Trimesh(vertices[:, [0, 2, 1]] * (1, 1, -1) if suffix == "glb" else vertices, mesh.faces).export(file)
    scale = 'scale="0.001 0.001 0.001"'
    if suffix == "dae":
        file.write_text(file.read_text().replace("<up_axis>", '<unit name="mm" meter="0.001"/><up_axis>'))
        scale = ""
    monkeypatch.setenv("AMENT_PREFIX_PATH", f"/nowhere:{tmp_path}")
    inside = shape(
        f'<mesh filename="package://arm/meshes/{quote(file.name)}" {scale}/>', origin='<origin xyz="0 0 1"/>'
    )
    if suffix == "unturned.glb":
        inside += shape('<box size="0.03 0.03 0.1"/>', "collision")
    assert_masks_only(robot_of_text(urdf(bottle=inside), PADDING_M), tree, frame, BOTTLE)


def test_an_object_in_front_of_the_arm_and_a_table_in_the_description_are_kept(frame, tree):
    tree.add("base", "table", np.eye(4), None)
    tree.add("camera", "housing", np.eye(4), None)
    links = {"ball": SPHERE, "table": shape('<box size="1 1 0.02"/>'), "housing": shape('<box size="0.09 0.03 0.03"/>')}
    covered = replace(frame, depth=np.where(frame.labels == BALL, 0.4, frame.depth) * (frame.labels != 1))
    mask = robot_of_text(urdf("fixed", **links), PADDING_M).posed(tree, "camera", 9.5)(covered).exclusion
    assert mask[(frame.labels == BALL) | (frame.labels == 1)].mean() < 0.05
    assert mask.mean() < 0.01


def tree_of(*links):
    """Each link is its name, its box's size, its parent, and the type of the joint to that."""
    parts = [f"""<link name="{name}">{shape(f'<box size="{size}"/>')}</link>""" for name, size, _, _ in links]
    parts += [
        f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{name}"/></joint>'
        for name, _, parent, kind in links
    ]
    return f'<robot name="cell"><link name="world"/>{"".join(parts)}</robot>'


ARM = [
    ("arm", "0.1 0.1 0.5", "foot", "revolute"),
    ("tray", "0.5 0.5 0.01", "arm", "fixed"),
    ("left", "0.02 0.02 0.05", "arm", "continuous"),
    ("right", "0.02 0.02 0.05", "arm", "continuous"),
    ("post", "0.05 0.05 1", "world", "fixed"),
    ("wall", "0.02 2 1", "world", "fixed"),
]


@pytest.mark.parametrize(
    "mount",
    [
        [("table", "1.2 0.8 0.03", "world", "fixed"), ("foot", "0.2 0.2 0.1", "table", "fixed")],
        [("table", "0.6 0.3 0.03", "foot", "fixed"), ("foot", "0.45 0.45 0.3", "world", "fixed")],
        [
            ("table", "1.2 0.8 0.03", "world", "fixed"),
            ("pedestal", "0.45 0.45 0.6", "table", "fixed"),
            ("foot", "0.15 0.15 0.1", "pedestal", "fixed"),
        ],
    ],
)
def test_the_cell_is_what_stands_still_and_has_room_for_things(mount):
    assert cell_links(read_links(tree_of(*mount, *ARM).encode())[0]) == {"table", "wall"}


@pytest.mark.parametrize(("root", "masked"), [("odom", 1), ("world", 0)])
def test_the_deck_of_a_mobile_robot_is_no_table(tree, root, masked):
    tree.add("base", "deck", np.eye(4), None)
    tree.add(root, "base", np.eye(4), 9.5)
    robot = robot_of_text(urdf("fixed", deck=shape('<box size="1 1 0.02"/>')), PADDING_M)
    robot.posed(tree, "camera", 9.5)
    assert robot.masked_links == masked


@pytest.mark.parametrize(
    ("offered", "given", "masked"), [(["a/"], "", 1), (["a/", "b/"], "", 0), (["a/", "b/"], "b/", 1), (["a_"], "a_", 1)]
)
def test_links_are_found_under_a_frame_prefix_unless_there_is_a_choice(tree, offered, given, masked):
    for prefix in offered:
        tree.add("base", f"{prefix}hand", np.eye(4), None)
    robot = robot_of_text(urdf(hand=SPHERE), PADDING_M)
    robot.posed(tree, "camera", 9.5, given)
    assert (robot.masked_links, "frame_prefix" in str(robot.notes)) == (masked, not masked)


@pytest.mark.parametrize("geometry", ['<box size="1 1"/>', "<mesh/>", "<cone/>", ""])
def test_a_malformed_link_is_named_and_costs_no_other(geometry):
    links, (fault,) = read_links(urdf(ball=SPHERE, tool=shape(geometry)).encode())
    assert ([link.name for link in links], "tool is not masked" in fault) == (["ball"], True)


def test_a_frame_waits_for_joint_states_but_not_for_ever(tree):
    robot = robot_of_text(urdf(ball=SPHERE, finger=SPHERE, tool=shape('<mesh filename="https://a/b.stl"/>')), PADDING_M)
    with pytest.raises(MissingTransform, match=r"not at 10\.10"):
        robot.posed(tree, "camera", 10.1)
    robot.posed(tree, "camera", 70.0)
    for words, note in zip(
        ["tool is not masked", "camera: finger", "60 s from"], robot.faults + robot.notes, strict=True
    ):
        assert words in note


def test_xacro_that_is_commented_out_does_no_harm():
    links, faults = read_links(
        f"<robot name='a'><!-- <xacro:arm/>\n--><link name='ball'>{SPHERE}</link></robot>".encode()
    )
    assert ([link.name for link in links], faults) == (["ball"], [])


@pytest.mark.parametrize(
    "text", ["", "not xml", "<robot/>", urdf(ball=SPHERE, hand=SPHERE)[:-90], "<robot name='a'><xacro:arm/></robot>"]
)
def test_a_bad_description_is_named(text):
    with pytest.raises(InputError, match="description"):
        robot_of_text(text, PADDING_M)
    with pytest.raises(InputError, match="no file"):
        robot_of_file("nowhere.urdf", PADDING_M)


def test_the_robot_masks_itself_in_a_bag(frame, scene, tmp_path):
    with writing_bag(tmp_path / "bag") as write:
        for seconds in (0.9, 1.1):
            poses = {"ball": scene.objects[BALL - 1].world_from_shape, "camera": frame.world_from_sensor}
            write("/tf", bag_messages.transforms(header(seconds, "base"), poses), seconds)
        for topic, message in camera_messages(bag_messages, frame, header(1.0)).items():
            write(f"/{topic}", message, 1.1)
        write("/robot_description", bag_messages.make("std_msgs/String", data=urdf(ball=SPHERE)), 5)

    def objects(choice):
        assert main(["eval", str(tmp_path / "bag"), "--out", str(tmp_path / choice), "--robot-mask", choice]) == 0
        return json.loads((tmp_path / choice / "metrics.json").read_text())["bags"]["bag"]["objects_per_frame"]

    assert objects("auto") == objects("none") - 1
