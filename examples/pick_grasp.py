"""Print an antipodal grasp for each cloud on completion/target/cloud: ./run python examples/pick_grasp.py"""

import numpy as np
import rclpy
from sensor_msgs.msg import PointCloud2

OPENING_M = 0.08
CONE = np.cos(np.radians(15))


def pick_grasp(message):
    """Two contacts whose normals are opposed along the line between them, nearest the object's middle; or None."""
    cloud = np.frombuffer(message.data, np.float32).reshape(-1, 6)[:: 1 + message.width // 1000]
    points, normals = cloud[:, :3], cloud[:, 3:]
    between = points[:, None] - points
    width = np.linalg.norm(between, axis=2)
    facing = np.einsum("ijc,ic->ij", between, normals) / np.maximum(width, 1e-6)
    first, second = np.nonzero((np.minimum(facing, facing.T) > CONE) & (width < OPENING_M))
    if not len(first):
        return None
    best = np.linalg.norm((points[first] + points[second]) / 2 - points.mean(0), axis=1).argmin()
    return points[first[best]], points[second[best]]


def report(message):
    contacts = pick_grasp(message)
    print(f"in {message.header.frame_id}, close on {np.round(contacts, 3).tolist()}" if contacts else "no grasp")


if __name__ == "__main__":
    rclpy.init()
    node = rclpy.create_node("pick_grasp")
    node.create_subscription(PointCloud2, "completion/target/cloud", report, 1)
    rclpy.spin(node)
