"""The node's MoveIt messages, over DDS. The test holds the scene, and answers as move_group's source does."""

import pytest

pytest.importorskip("moveit_msgs.msg", reason="needs moveit_msgs")
import itertools
import json
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from client import LATCHED, as_depth, as_transforms, running
from moveit_msgs.msg import AttachedCollisionObject, CollisionObject, MoveItErrorCodes, PlanningScene
from moveit_msgs.srv import GetPlanningScene, GraspPlanning
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from ff_ros.geometry.transforms import rigid
from ff_ros.simulation.scene import Placed, Scene
from ff_ros.simulation.tabletop import camera_of, film, orbit

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "pick_and_place.py")


class Planner:
    """In the root namespace, while the node is in one of its own."""

    def __init__(self, node, mode):
        self.world, self.attached, self.heard, self.loses_moves = {}, [], [], False
        if mode == "objects":
            node.create_subscription(CollisionObject, "/collision_object", self.apply, 100)
            node.create_subscription(AttachedCollisionObject, "/attached_collision_object", self.attach, 100)
        else:
            node.create_subscription(PlanningScene, "/planning_scene", self.apply_diff, 100)
        node.create_service(GetPlanningScene, "/get_planning_scene", self.answer)

    def apply_diff(self, diff):
        assert diff.is_diff and diff.robot_state.is_diff
        for change in diff.world.collision_objects:
            self.apply(change)
        for body in diff.robot_state.attached_collision_objects:
            self.attach(body)

    def attach(self, body):
        self.world.pop(body.object.id, None)

    def apply(self, change):
        self.heard.append((change.operation, change.id))
        if change.operation == CollisionObject.ADD:
            assert len(change.meshes + change.primitives) == len(change.mesh_poses + change.primitive_poses) == 1
            self.world[change.id] = change
        elif change.operation == CollisionObject.MOVE:
            assert not (change.meshes or change.primitives)
            if not self.loses_moves:
                self.world[change.id].pose = change.pose
        else:
            self.world.pop(change.id, None)

    def answer(self, request, response):
        with_shapes = request.components.components & request.components.WORLD_OBJECT_GEOMETRY
        objects = [each if with_shapes else CollisionObject(id=name) for name, each in self.world.items()]
        response.scene.world.collision_objects = objects
        response.scene.robot_state.attached_collision_objects = self.attached
        return response

    @property
    def objects(self):
        return sorted(name for name in self.world if "object" in name or "earlier" in name)


def showing(client, planner):
    stamps = itertools.count(1, 0.1)
    client.send({"/tf_static": as_transforms("table", {"camera": orbit(0)})}, LATCHED)

    def show(scene, frames=1, lose_moves=False):
        """What the planner hears about objects."""
        planner.heard.clear()
        planner.loses_moves = lose_moves
        client.pause(1.5)  # for the node's question
        for _ in range(frames):
            client.answer(as_depth(film(scene, orbit(0), camera_of(), np.random.default_rng(2)), next(stamps)))
        client.pause(1)
        return [(operation, name) for operation, name in planner.heard if "object" in name]

    return show


@pytest.mark.parametrize("mode", ["objects", "scene"])
def test_moveit_follows_the_world_through_lost_messages_a_grasp_and_restarts(ros, scene, mode):
    with running(ros, target_frame="table", moveit=mode) as client:
        planner = Planner(client.node, mode)
        show = showing(client, planner)
        show(scene, frames=9)  # the shapes are improved one a frame from the fourth, and then last until the 16th
        names = planner.objects
        assert len(names) == 5
        assert any(name.endswith("ff_ros_support") for name in planner.world)
        assert show(scene) == []

        planner.world.clear()
        show(scene)
        assert planner.objects == names
        show(scene)  # a busy planner may answer before it has taken those ADDs, and is then sent them again

        can = scene.objects[1]
        slid = Placed(can.shape, rigid(np.eye(3), (0, 0.015, 0)) @ can.world_from_shape)
        slid_scene = replace(scene, objects=[slid if placed is can else placed for placed in scene.objects])
        lost = show(slid_scene, lose_moves=True)
        assert [operation for operation, _ in lost] == [CollisionObject.MOVE]
        moved = lost[0][1]

        assert show(slid_scene) == [(CollisionObject.MOVE, moved)]

        planner.attached = [AttachedCollisionObject(object=planner.world[moved])]  # and a twin stays in the world
        client.until(lambda: moved not in planner.world)
        assert sorted(show(Scene([]), frames=4)) == [(CollisionObject.REMOVE, name) for name in names if name != moved]

        if mode == "objects":  # the rest is the same for both
            return
        planner.attached = []
        show(scene, frames=2)
        left_behind, namespace = dict(planner.world), client.node.get_namespace()

    with running(ros, namespace=namespace, target_frame="table", moveit=mode) as client:
        planner = Planner(client.node, mode)
        planner.world = left_behind | {"wall": CollisionObject(id="wall")}
        assert len(planner.objects) == 5
        showing(client, planner)(Scene([]))
        assert (planner.objects, "wall" in planner.world) == ([], True)


def test_a_trigger_and_the_service_give_the_same_grasps_and_the_example_plans_with_them(ros, frame):
    with running(ros, target_frame="table", gripper="franka_hand", streaming=False) as client:
        client.send({"/tf_static": as_transforms("table", {"camera": orbit(0)})}, LATCHED)
        assert client.call("plan_grasps", GraspPlanning).error_code.val == MoveItErrorCodes.SENSOR_INFO_STALE
        call = client.ask("trigger", Trigger)
        client.pause(0.5)
        client.send(as_depth(frame))
        client.until(call.done)
        answer = json.loads(call.result().message)
        assert all(bool(found["grasps"]) != bool(found["why_no_grasp"]) for found in answer["detections"])
        (target,) = (found for found in answer["detections"] if "placements" in found)
        assert (target["id"], target["placements"][0]["on"]) == (answer["target"], "support_1")

        name = f"{client.node.get_namespace()[1:]}/ff_ros_object_{target['id']}"
        grasps = client.call("plan_grasps", GraspPlanning, target=CollisionObject(id=name)).grasps
        assert [grasp.grasp_quality for grasp in grasps] == pytest.approx(
            [g["score"] for g in target["grasps"]], abs=1e-4
        )
        hand, approach = grasps[0].grasp_pose.pose.position, grasps[0].pre_grasp_approach.direction.vector
        tips = [getattr(hand, axis) + 0.113 * getattr(approach, axis) for axis in "xyz"]
        assert tips == pytest.approx(target["grasps"][0]["pose"]["position"], abs=1e-4)
        assert list(grasps[0].pre_grasp_posture.points[0].positions) == [0.04]
        assert len(client.call("plan_grasps", GraspPlanning).grasps) > len(grasps)
        unknown = client.call("plan_grasps", GraspPlanning, target=CollisionObject(id="wall"))
        assert unknown.error_code.val == MoveItErrorCodes.INVALID_OBJECT_NAME

        (meshes,) = client.read_late("completion/meshes", MarkerArray)
        assert [marker.id for marker in meshes.markers if len(marker.points) > 300] == answer["objects"]

        steps = dict(runpy.run_path(EXAMPLE)["steps"](answer))
        assert steps["close at"][:3, 3] == pytest.approx(tips, abs=1e-4)
        assert steps["open at"][2, 3] == pytest.approx(tips[2], abs=0.005)

        def has_finished():
            client.send(as_depth(frame))
            client.pause(0.2)
            return example.poll() is not None

        remap = ["--ros-args", "-r", f"__ns:={client.node.get_namespace()}"]
        with subprocess.Popen([sys.executable, EXAMPLE, *remap], stdout=subprocess.PIPE, text=True) as example:
            try:
                client.until(has_finished)
            finally:
                example.kill()
            assert [line.split(" [")[0] for line in example.stdout] == list(steps)
