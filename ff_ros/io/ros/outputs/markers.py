"""What RViz draws beside the clouds."""

from functools import lru_cache
from typing import Any

import numpy as np

from ff_ros.geometry.box import Box
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.transforms import rigid
from ff_ros.grasping import Gripper
from ff_ros.grasping.collision import collision_mesh
from ff_ros.io.files.picture import color_of
from ff_ros.io.ros.messages import Messages
from ff_ros.io.ros.outputs.answer import Answer

TEXT_HEIGHT_M = 0.025
SPACE_M = 0.008  # the scale's x. Some versions of RViz ignore it and draw a space a metre wide
WHITE = (1, 1, 1, 1)
WARNING_RED = (1, 0.2, 0.2, 0.3)
BOX_OPACITY = 0.15
MESH_OPACITY, HIDDEN_OPACITY = 0.4, 0.2
BEST_GREEN = (0.2, 0.9, 0.3, 0.7)
FAINT_GREY = (0.8, 0.8, 0.8, 0.25)
GRASPS_DRAWN = 5


def object_markers(messages: Messages, answer: Answer) -> Any:
    header, markers = answer.header, []
    for found in answer.objects:
        color = (*np.divide(color_of(found.id), 255), BOX_OPACITY)
        markers.append(messages.marker(header, "boxes", found.id, "CUBE", found.box, color))
        above = found.box.pose @ rigid(np.eye(3), (0, 0, found.box.size[2] / 2 + TEXT_HEIGHT_M))
        caption, text = Box(above, np.array([SPACE_M, 0, TEXT_HEIGHT_M])), f"{found.label}_{found.id}".replace(" ", "_")
        markers.append(messages.marker(header, "names", found.id, "TEXT_VIEW_FACING", caption, WHITE, text=text))
    return messages.replacing_markers(header, markers)


def mesh_markers(messages: Messages, answer: Answer) -> Any:
    """The shapes that MoveIt is given, each in the frame of its box."""
    header, result, markers = answer.header, answer.result, []
    for namespace, objects, opacity in (
        ("objects", result.objects, MESH_OPACITY),
        ("hidden", result.hidden, HIDDEN_OPACITY),
    ):
        for found in objects:
            corners = _corners_of(messages, collision_mesh(found, answer.picks.padding))
            unscaled, color = Box(found.box.pose, np.ones(3)), (*np.divide(color_of(found.id), 255), opacity)
            markers.append(
                messages.marker(header, namespace, found.id, "TRIANGLE_LIST", unscaled, color, points=corners)
            )
    for support in result.supports:
        markers.append(messages.marker(header, "supports", support.id, "CUBE", support.slab, FAINT_GREY))
    return messages.replacing_markers(header, markers)


@lru_cache(maxsize=64)
def _corners_of(messages: Messages, mesh: Mesh) -> list[Any]:
    vertices = [messages.xyz("Point", vertex) for vertex in mesh.vertices.tolist()]
    return [vertices[index] for index in mesh.faces.ravel().tolist()]


def unknown_markers(messages: Messages, answer: Answer) -> Any:
    header = answer.header
    boxes = [messages.marker(header, "unknown", box.id, "CUBE", box, WARNING_RED) for box in answer.result.unknown]
    return messages.replacing_markers(header, boxes)


def grasp_markers(messages: Messages, answer: Answer) -> Any:
    """The whole hand at the best grasp, and only the fingers at the next few, so that the object can still be seen."""
    markers = []
    if gripper := answer.gripper:
        for rank, grasp in enumerate(answer.grasps[:GRASPS_DRAWN]):
            boxes, color = gripper.boxes(grasp.width), FAINT_GREY if rank else BEST_GREEN
            boxes = boxes[: -2 if isinstance(gripper, Gripper) else -1] if rank else boxes  # less palm and wrist
            for part, box in enumerate(boxes):
                placed = box.transformed(grasp.pose)
                markers.append(messages.marker(answer.header, f"grasp_{rank + 1}", part, "CUBE", placed, color))
    return messages.replacing_markers(answer.header, markers)
