"""Drives the node, in a process of its own, over DDS."""

import json
from collections import defaultdict

import numpy as np
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import String
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from ff_ros.demo.assembly import LENGTH_M, fragments_table
from ff_ros.demo.process import node_process, spin_until
from ff_ros.geometry.transforms import apply, from_xyzw
from ff_ros.io.ros.clouds import columns_of, decode_cloud
from ff_ros.nodes.messages import messages
from ff_ros.simulation.fractures.scans import broken_object

NAMESPACE = "/assembly_test"
TOPICS = {
    "assembled": PointCloud2,
    "current_poses": PoseArray,
    "goal_poses": PoseArray,
    "plan": String,
    "markers": MarkerArray,
}


class Client:
    def __init__(self, node, process):
        self.node, self.process, self.heard, self.sent = node, process, defaultdict(list), 0
        latched = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        for topic, kind in TOPICS.items():
            node.create_subscription(kind, f"assembly/{topic}", self.heard[topic].append, latched)
        node.create_subscription(DiagnosticArray, "/diagnostics", self.heard["diagnostics"].append, 10)
        self.fragments = node.create_publisher(PointCloud2, "fragments", latched)

    def until(self, done):
        spin_until(self.node, done, self.process)

    def send(self, table):
        self.sent += 1
        self.fragments.publish(messages.cloud(messages.header(messages.time(self.sent), "table"), table))

    def solve(self, table):
        self.send(table)
        self.until(lambda: self.heard["goal_poses"] and self.heard["goal_poses"][-1].header.stamp.sec == self.sent)
        self.until(lambda: len({len(self.heard[topic]) for topic in TOPICS}) == 1)
        return {topic: self.heard[topic][-1] for topic in TOPICS}

    def call(self, kind, name, **fields):
        client = self.node.create_client(kind, f"assembly/{name}")
        self.until(client.service_is_ready)
        answer = client.call_async(kind.Request(**fields))
        self.until(answer.done)
        return answer.result()

    def next_status(self):
        self.heard["diagnostics"].clear()
        self.until(lambda: len(self.statuses()) >= 2)
        return self.statuses()[-1]

    def statuses(self):
        return [each for report in self.heard["diagnostics"] for each in report.status if NAMESPACE[1:] in each.name]


@pytest.fixture(scope="module")
def client(ros):
    node = ros.create_node("scanner", namespace=NAMESPACE)
    with node_process("assembly", NAMESPACE, {"rounds": 2}) as process:
        yield Client(node, process)
    node.destroy_node()


@pytest.fixture(scope="module")
def puzzle():
    return broken_object(3, 9000, seed=0)


def shifted(table, metres):
    table = table.copy()
    table["z"] += metres
    return table


def matrices(poses):
    return [
        from_xyzw([getattr(each.orientation, k) for k in "xyzw"], [getattr(each.position, k) for k in "xyz"])
        for each in poses.poses
    ]


def test_moving_each_fragment_to_its_goal_mends_the_object(client, puzzle):
    table = fragments_table(puzzle)
    answer = client.solve(table)
    plan, assembled = json.loads(answer["plan"].data), decode_cloud(answer["assembled"])[0]
    assert plan["instances"] == [1, 2, 3] and plan["frame_id"] == answer["assembled"].header.frame_id == "table"
    motions = np.array(matrices(answer["goal_poses"])) @ np.linalg.inv(matrices(answer["current_poses"]))
    moved = [apply(motion, columns_of(table[table["instance"] == k + 1], "xyz")) for k, motion in enumerate(motions)]
    true = [LENGTH_M * apply(pose, points) for pose, (points, _) in zip(puzzle.poses, puzzle.clouds, strict=True)]
    for index in range(3):
        np.testing.assert_allclose(
            moved[index], columns_of(assembled[assembled["instance"] == index + 1], "xyz"), atol=1e-5
        )
        gaps = [np.linalg.norm(each[index][:200] - each[index - 1][:200], axis=1) for each in (moved, true)]
        np.testing.assert_allclose(*gaps, atol=5e-4)

    first, second, _ = plan["plan"]
    np.testing.assert_allclose(motions[first["index"]], np.eye(4), atol=1e-9)
    assert np.dot(second["approach"], moved[first["index"]].mean(0) - moved[second["index"]].mean(0)) > 0
    assert second["clear"] and second["confidence"] > 0.9 and len(answer["markers"].markers) == 1 + 3 + 2


def test_each_fragment_and_its_goal_are_frames(client, puzzle):
    heard = []
    client.node.create_subscription(pytest.importorskip("tf2_msgs.msg").TFMessage, "/tf", heard.append, 10)
    table = shifted(fragments_table(puzzle), 0.5)
    goals = client.solve(table)["goal_poses"].poses
    client.until(lambda: heard or client.send(table))
    frames = {each.child_frame_id: each for each in heard[-1].transforms}
    assert frames.keys() == {f"assembly_test/fragment_{key}{end}" for key in (1, 2, 3) for end in ("", "_goal")}
    goal = frames["assembly_test/fragment_2_goal"]
    assert goal.header.frame_id == "table" and goal.transform.translation.x == goals[1].position.x


def test_goals_follow_a_move_with_no_new_solve_and_a_trigger_solves(client, puzzle):
    def solves():
        return int({each.key: each.value for each in client.next_status().values}["served"])

    table = shifted(fragments_table(puzzle), 0.1)
    first, before = client.solve(table)["goal_poses"].poses, solves()
    second = client.solve(shifted(table[table["instance"] != 2], 0.003))
    assert second["goal_poses"].poses[1].position.z == pytest.approx(first[1].position.z + 0.003, abs=1e-5)
    assert [step["seen_as"] for step in json.loads(second["plan"].data)["plan"] if step["instance"] == 2] == [None]
    client.solve(table)
    assert solves() == before
    response = client.call(Trigger, "trigger")
    assert response.success and sorted(json.loads(response.message)["groups"][0]) == [1, 2, 3]
    assert solves() == before + 1


def test_a_bad_cloud_is_reported_and_the_node_lives_on(client, puzzle):
    table = fragments_table(puzzle)
    client.send(np.array(table[["x", "y", "z"]].tolist(), [(name, "<f4") for name in "xyz"]))
    assert "instance field" in client.next_status().message
    response = client.call(Trigger, "trigger")
    assert not response.success and "instance field" in response.message

    table["instance"][-3:] = 9
    answer = client.solve(table)
    assert list(json.loads(answer["plan"].data)["skipped"]) == ["9"]
    assert answer["goal_poses"].poses[3] == answer["current_poses"].poses[3]


def test_an_empty_cloud_clears_the_goals_and_the_next_full_one_is_solved(client, puzzle):
    table = shifted(fragments_table(puzzle), 0.3)
    client.solve(table)
    answer = client.solve(table[:0])
    assert not answer["goal_poses"].poses and not answer["current_poses"].poses and not answer["assembled"].data
    assert json.loads(answer["plan"].data)["plan"] == [] and len(answer["markers"].markers) == 1
    assert len(client.solve(table)["goal_poses"].poses) == 3


def test_deactivating_clears_the_goals_and_activating_brings_them_back(client, puzzle):
    client.solve(shifted(fragments_table(puzzle), 0.4))
    for transition, count in ("deactivate", 0), ("activate", 3):
        assert client.call(ChangeState, "change_state", transition=Transition(label=transition)).success
        client.until(lambda count=count: len(client.heard["goal_poses"][-1].poses) == count)


def test_a_table_a_site_and_a_gripper_can_be_set_while_it_runs(client, puzzle):
    def accepts(**values):
        parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
        return all(
            result.successful for result in client.call(SetParameters, "set_parameters", parameters=parameters).results
        )

    client.solve(fragments_table(puzzle))
    assert not accepts(gripper="pliers") and not accepts(build_up=[0.0, 0.0, 0.0])
    assert accepts(table=[-0.2], build_at=[1.0, 0.0, -0.2], gripper="franka_hand")
    answer = client.solve(fragments_table(puzzle))
    plan, model = json.loads(answer["plan"].data), decode_cloud(answer["assembled"])[0]
    assert plan["table"] == [0, 0, 1, -0.2] and model["z"].min() == pytest.approx(-0.2, abs=0.002)
    assert all(("grasp" in step or "why_no_grasp" in step) and not step["done"] for step in plan["plan"])
    assert accepts(gripper="")


def test_forbidding_a_join_solves_again_without_it(client):
    client.solve(fragments_table(broken_object(2, 6000, seed=2)))
    assert len(json.loads(client.heard["plan"][-1].data)["groups"]) == 1
    (result,) = client.call(
        SetParameters, "set_parameters", parameters=[Parameter("forbid", value=["1 2"]).to_parameter_msg()]
    ).results
    assert result.successful
    client.until(lambda: len(json.loads(client.heard["plan"][-1].data)["groups"]) == 2)
