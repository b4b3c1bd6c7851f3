"""A camera and a subscriber around the real completion node, which runs in another process."""

import itertools
import time
from contextlib import contextmanager

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import SetParameters
from rclpy.duration import Duration
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import PointCloud2

from ff_ros.demo.process import node_process, spin_until
from ff_ros.io.ros.camera_messages import camera_messages
from ff_ros.io.ros.clouds import columns_of, decode_cloud, table_of
from ff_ros.nodes.messages import messages

STAMPS = itertools.count(10**6, -10)  # each step back makes the node start afresh
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
NAMESPACES = (f"/test_{number}" for number in itertools.count())


class Client:
    def __init__(self, node, process):
        self.node, self.process, self.heard, self.publishers = node, process, {}, {}
        self.subscriptions, self.calibration = {}, {}
        self.listen("/diagnostics", DiagnosticArray)
        self.listen("completion/objects", PointCloud2)

    def until(self, done):
        spin_until(self.node, done, self.process, 120)

    def pause(self, seconds):
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end)

    def listen(self, topic, kind, qos=100):
        self.heard[topic] = []
        subscription = self.node.create_subscription(kind, topic, self.heard[topic].append, qos)
        self.subscriptions[topic] = subscription
        self.until(lambda: self.node.count_publishers(subscription.topic_name))

    def read_late(self, topic, kind):
        """What a subscriber finds that comes only now."""
        self.listen(topic, kind, LATCHED)
        self.pause(0.7)
        self.node.destroy_subscription(self.subscriptions.pop(topic))
        return self.heard[topic]

    def send(self, sent, qos=5):
        for topic, message in sent.items():
            if topic not in self.publishers:
                self.publishers[topic] = self.node.create_publisher(type(message), topic, qos)
                self.until(self.publishers[topic].get_subscription_count)
                self.pause(0.3)
            self.publishers[topic].publish(message)
            if topic.endswith("camera_info") and self.calibration.get(topic) != (message.width, message.k[0]):
                # Two topics have no order, and the last calibration would serve if this one came late.
                self.publishers[topic].wait_for_all_acked(Duration(seconds=10))
                self.calibration[topic] = message.width, message.k[0]

    def hang_up(self, topic):
        self.node.destroy_publisher(self.publishers.pop(topic))
        self.pause(0.5)

    def answer(self, sent, topic="completion/objects", qos=5):
        stamp = next(each for name, each in sent.items() if name.endswith(("depth", "points"))).header.stamp
        self.send(sent, qos)
        self.until(lambda: any(each.header.stamp == stamp for each in self.heard[topic]))
        return self.heard[topic][-1]

    def status(self, words):
        """The next status whose message holds `words`."""
        self.heard["/diagnostics"].clear()
        name = self.node.get_namespace()[1:] + "/completion"

        def found():
            return [
                each
                for report in self.heard["/diagnostics"]
                for each in report.status
                if each.name == name and words in each.message
            ]

        self.until(found)
        return found()[0]

    def ask(self, service, kind, **fields):
        client = self.node.create_client(kind, f"completion/{service}")
        self.until(client.service_is_ready)
        return client.call_async(kind.Request(**fields))

    def call(self, service, kind, **fields):
        future = self.ask(service, kind, **fields)
        self.until(future.done)
        return future.result()

    def transition(self, *names):
        for name in names:
            assert self.call("change_state", ChangeState, transition=Transition(label=name)).success

    def set(self, name, value):
        return self.call(
            "set_parameters", SetParameters, parameters=[Parameter(name, value=value).to_parameter_msg()]
        ).results[0]


@contextmanager
def running(ros, options=(), namespace=None, **parameters):
    node = ros.create_node("client", namespace=namespace or next(NAMESPACES))
    with node_process("completion", node.get_namespace(), parameters, options) as process:
        yield Client(node, process)
    node.destroy_node()


def as_depth(frame, seconds=None, frame_id="camera"):
    return camera_messages(messages, frame, messages.header(messages.time(seconds or next(STAMPS)), frame_id))


def as_transforms(parent, children, seconds=0):
    return messages.transforms(messages.header(messages.time(seconds), parent), children)


def as_cloud(points):
    table = table_of({"x y z": points.reshape(-1, 3)}).reshape(points.shape[:-1])
    return {"points": messages.cloud(messages.header(messages.time(next(STAMPS)), "camera"), table)}


def instances(message):
    table = decode_cloud(message)[0]
    return {int(key): columns_of(table[table["instance"] == key], "xyz") for key in np.unique(table["instance"])}
