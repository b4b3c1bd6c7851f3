import json
from dataclasses import replace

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
        shape('<mesh filename="package://nowhere/hand.dae"/>') + shape('<sphere radius="0.035"/>', "collision"),
    ],
)
def test_a_primitive_masks_its_own_pixels_even_where_they_have_no_depth(frame, tree, inside):
    robot = robot_of_text(urdf(ball=inside), PADDING_M)
    assert_masks_only(robot, tree, frame, BALL)
    assert_masks_only(robot, tree, replace(frame, depth=frame.depth * (frame.labels != BALL)), BALL)
    assert (robot.notes, robot.masked_links) == ([], 1)


@pytest.mark.parametrize("suffix", ["stl", "obj", "dae"])
def test_a_mesh_is_found_by_its_package_and_scaled(frame, scene, tree, tmp_path, monkeypatch, suffix):
    mesh, folder = scene.objects[BOTTLE - 1].shape.mesh(), tmp_path / "share" / "arm" / "meshes"
    folder.mkdir(parents=True)
    file = folder / f"link.{suffix}"
    trimesh.Trimesh(1000 * (mesh.vertices - (0, 0, 1)), mesh.faces).export(file)
    scale = 'scale="0.001 0.001 0.001"'
    if suffix == "dae":
        file.write_text(file.read_text().replace("<up_axis>", '<unit name="mm" meter="0.001"/><up_axis>'))
        scale = ""
    monkeypatch.setenv("AMENT_PREFIX_PATH", f"/nowhere:{tmp_path}")
    inside = shape(f'<mesh filename="package://arm/meshes/{file.name}" {scale}/>', origin='<origin xyz="0 0 1"/>')
    assert_masks_only(robot_of_text(urdf(bottle=inside), PADDING_M), tree, frame, BOTTLE)


def test_an_object_in_front_of_the_arm_and_a_table_in_the_description_are_kept(frame, tree):
    tree.add("base", "table", np.eye(4), None)
    tree.add("camera", "housing", np.eye(4), None)
    links = {"ball": SPHERE, "table": shape('<box size="1 1 0.02"/>'), "housing": shape('<box size="0.09 0.03 0.03"/>')}
    covered = replace(frame, depth=np.where(frame.labels == BALL, 0.4, frame.depth) * (frame.labels != 1))
    mask = robot_of_text(urdf("fixed", **links), PADDING_M).posed(tree, "camera", 9.5)(covered).exclusion
    assert mask[(frame.labels == BALL) | (frame.labels == 1)].mean() < 0.05
    assert mask.mean() < 0.01


def test_a_wide_base_on_wheels_is_no_table(tree):
    description = urdf("continuous", left="", right="")
    chassis = description.replace(
        '<link name="base"/>', f"""<link name="base">{shape('<box size="1 1 0.2"/>')}</link>"""
    )
    robot = robot_of_text(chassis, PADDING_M)
    robot.posed(tree, "camera", 9.5)
    assert robot.masked_links == 1


def test_a_frame_waits_for_joint_states_but_not_for_ever(tree):
    robot = robot_of_text(urdf(ball=SPHERE, finger=SPHERE, tool=shape('<mesh filename="https://a/b.stl"/>')), PADDING_M)
    with pytest.raises(MissingTransform, match=r"not at 10\.10"):
        robot.posed(tree, "camera", 10.1)
    robot.posed(tree, "camera", 70.0)
    for words, note in zip(["tool is not masked", "camera: finger", "60 s from"], robot.notes, strict=True):
        assert words in note


def test_xacro_that_is_commented_out_does_no_harm():
    links, faults = read_links(
        f"<robot name='a'><!-- <xacro:arm/>\n--><link name='ball'>{SPHERE}</link></robot>".encode()
    )
    assert ([link.name for link in links], faults) == (["ball"], [])


@pytest.mark.parametrize("text", ["", "not xml", "<robot/>", "<robot name='a'><xacro:arm/></robot>"])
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
