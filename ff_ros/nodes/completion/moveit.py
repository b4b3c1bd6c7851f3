"""The messages between a SceneMirror and one move_group."""

import importlib
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ff_ros.errors import InputError
from ff_ros.geometry.box import Box
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.transform_tree import MissingTransform, TransformTree
from ff_ros.geometry.transforms import from_xyzw
from ff_ros.grasping.collision import SAME_PLACE_M
from ff_ros.io.ros.outputs.obstacles import Obstacle
from ff_ros.io.ros.outputs.planning_scene import Change, SceneMirror
from ff_ros.nodes.messages import make, message_class, messages
from ff_ros.nodes.serving import ServingNode

OBJECT, SCENE = "moveit_msgs/msg/CollisionObject", "moveit_msgs/msg/PlanningScene"
ATTACHED = "moveit_msgs/msg/AttachedCollisionObject"
QUEUE = 1000  # a frame's changes go out in one burst
ASK_EVERY_S = 1.0  # monitored_planning_scene is not latched, so what it said before we listened must be asked for
ANSWER_WITHIN_S = 3.0
DELIVERY_S = 0.5  # a change sent this soon before a question may be missing from its answer


class MoveGroup:
    """`namespace` goes before each topic's name: it is empty, or ends in a slash."""

    def __init__(self, node: ServingNode, namespace: str, mirror: SceneMirror, transforms: TransformTree) -> None:
        if message_class(OBJECT) is None:
            raise InputError("moveit is set, but moveit_msgs is not installed: apt install ros-$ROS_DISTRO-moveit-msgs")
        self.mirror = mirror
        self.fault = ""
        self.holders: dict[int, str] = {}  # the link that each attached object rides on
        self._links: dict[str, str] = {}  # by attached name
        self._node, self._transforms = node, transforms
        self._lock = threading.Lock()  # over the mirror, which the executor informs and the sender consults
        self._as_diff = node.settings.moveit == "scene"
        topic, kind = ("planning_scene", SCENE) if self._as_diff else ("collision_object", OBJECT)
        self._output = node.advertise(namespace + topic, kind, QUEUE)
        self._attachments = None
        if not self._as_diff:
            self._attachments = node.advertise(f"{namespace}attached_collision_object", ATTACHED, QUEUE)
        self._listeners = 0
        node.listen(f"{namespace}monitored_planning_scene", [SCENE], self._hear, depth=100, reliability="auto")

        self._service = importlib.import_module("moveit_msgs.srv").GetPlanningScene
        self._client = node.create_client(self._service, f"{namespace}get_planning_scene")
        self._question: Any = None
        self._asked_at = -np.inf
        self._has_heard = False
        self._sent_at: dict[str, float] = {}  # each id's last ADD or REMOVE
        self._changed_at: dict[str, float] = {}  # each id's last change of any kind, until an answer has shown it
        self._planning_frame = ""
        self._compared_from = np.eye(4)  # where that frame was when poses were last compared

    @property
    def is_listening(self) -> bool:
        return self._output.listeners > 0

    @property
    def _is_unanswered(self) -> bool:
        return self._question is not None and not self._question.done()

    def update(self, world: Callable[[], dict[str, Obstacle]], frame: Frame, header: Any) -> None:
        """Send what has changed. `world` is called only if someone listens."""
        listeners, before = self._output.listeners, self._listeners
        self._listeners = listeners
        if not listeners:
            return
        # An ADD before MoveIt's first answer could overwrite an earlier run's obstacle, or twin one that is held.
        deadline = time.monotonic() + ANSWER_WITHIN_S
        while not (before or self._has_heard) and self._client.service_is_ready() and time.monotonic() < deadline:
            time.sleep(0.02)
        obstacles = world()
        with self._lock:
            if listeners > before:
                self.mirror.send_again()
            changes = self.mirror.changes(obstacles, frame)
            self._sent_at = {
                name: then for name, then in self._sent_at.items() if then > time.monotonic() - 2 * ANSWER_WITHIN_S
            }
            self._sent_at |= {change.name: time.monotonic() for change in changes if change.operation != "MOVE"}
            self._changed_at |= {change.name: time.monotonic() for change in changes}
        self._publish([_collision_object(header, change) for change in changes], [])

    def _publish(self, objects: list[Any], attachments: list[Any]) -> None:
        if self._attachments:
            for message in objects:
                self._output.publish(message)
            for message in attachments:
                self._attachments.publish(message)
        elif objects or attachments:
            state = make("moveit_msgs/RobotState", is_diff=True, attached_collision_objects=attachments)
            changed = make("moveit_msgs/PlanningSceneWorld", collision_objects=objects)
            self._output.publish(make(SCENE, is_diff=True, robot_state=state, world=changed))

    def tell(self, news: Callable[[SceneMirror], None]) -> None:
        with self._lock:
            news(self.mirror)

    def tick(self) -> None:
        """Ask for the scene once a second, in case a message was lost or move_group has restarted.

        Poses come only with all the meshes, so those are asked for only after a change, or if obstacles may have
        ridden along with the planning frame.
        """
        waited_s = time.monotonic() - self._asked_at
        unanswered = self._is_unanswered
        if waited_s > (ANSWER_WITHIN_S if unanswered else ASK_EVERY_S) and self._client.service_is_ready():
            if unanswered:
                self._client.remove_pending_request(self._question)
            has_moved = not np.allclose(self._from_frame(self._planning_frame), self._compared_from, atol=SAME_PLACE_M)
            self._ask(with_shapes=has_moved or bool(self._changed_at))

    def close(self) -> None:
        self._node.destroy_client(self._client)

    def _ask(self, with_shapes: bool) -> None:
        request, asked_at = self._service.Request(), time.monotonic()
        parts = request.components
        parts.components = parts.ROBOT_STATE_ATTACHED_OBJECTS | parts.TRANSFORMS  # which makes MoveIt read TF again
        parts.components |= parts.WORLD_OBJECT_GEOMETRY if with_shapes else parts.WORLD_OBJECT_NAMES

        def answered(question: Any) -> None:
            if (answer := question.result()) is None or self._node.settings is None:
                return
            names = (found.id for found in answer.scene.world.collision_objects)
            if not with_shapes and any(map(self.mirror.is_stranger, names)):
                self._ask(with_shapes=True)
            else:
                with self._node.lock:
                    self._node.guarded(lambda: self._hear_answer(answer.scene, with_shapes, asked_at - DELIVERY_S))

        self._question, self._asked_at = self._client.call_async(request), asked_at
        self._question.add_done_callback(answered)

    def _hear_answer(self, scene: Any, with_shapes: bool, true_as_of: float) -> None:
        self._hear(scene, true_as_of)
        with self._lock:
            if with_shapes:
                self._changed_at = {name: then for name, then in self._changed_at.items() if then > true_as_of}
                self._compared_from = self._from_frame(self._planning_frame)
            twins = {found.id for found in scene.world.collision_objects if self.mirror.is_twin(found.id)}
        # To attach it again takes a twin out of the world. A REMOVE would erase the held object's allowed collisions.
        self._publish([], [body for body in scene.robot_state.attached_collision_objects if body.object.id in twins])

    def _hear(self, scene: Any, true_as_of: float = np.inf) -> None:
        """A scene or a diff. What we sent after `true_as_of`, in monotonic time, may not be in it yet."""
        remove = message_class(OBJECT).REMOVE
        held, world = [body.object for body in scene.robot_state.attached_collision_objects], scene.world
        attached = [found.id for found in held if found.operation != remove]
        with self._lock:
            settled_by = min(true_as_of, time.monotonic() - DELIVERY_S)
            unsettled = {name for name, then in self._changed_at.items() if then > settled_by}
            present = {
                found.id: self._obstacle_of(found) if self.mirror.is_worth_reading(found.id, unsettled) else None
                for found in world.collision_objects
                if found.operation != remove
            }
            if scene.is_diff:
                removed = [found.id for found in world.collision_objects if found.operation == remove]
                self.mirror.hear_diff(present, removed, attached)
                if any(map(self.mirror.is_twin, present)):  # or it was put down, which only a whole scene can tell
                    self._asked_at = self._asked_at if self._is_unanswered else -np.inf
            else:
                on_their_way = {name for name, then in self._sent_at.items() if then > true_as_of}
                self.mirror.hear_whole(present, attached, on_their_way)
                self._has_heard = True
            self._links |= {body.object.id: body.link_name for body in scene.robot_state.attached_collision_objects}
            self._links = {name: link for name, link in self._links.items() if self.mirror.is_attached(name)}
            self.holders = self.mirror.holders(self._links)
            self.fault = ""
            if refused := self.mirror.refused:
                self.fault = f"MoveIt does not take {refused[0]}; does it know the frame {self._frame}?"

    @property
    def _frame(self) -> str:
        return self._node.settings.target_frame

    def _from_frame(self, frame_id: str) -> np.ndarray:
        with suppress(MissingTransform):  # a virtual joint that TF does not carry is the identity in MoveIt too
            return self._transforms.lookup(self._frame, frame_id or self._frame, 0.0)
        return np.eye(4)

    def _obstacle_of(self, message: Any) -> Obstacle | None:
        """What `_collision_object` once made, as MoveIt gives it back: in its planning frame."""
        self._planning_frame = message.header.frame_id or self._planning_frame
        pose = self._from_frame(message.header.frame_id) @ _matrix(message.pose)
        if message.meshes:
            vertices = np.array([(point.x, point.y, point.z) for point in message.meshes[0].vertices]).reshape(-1, 3)
            faces = np.array([triangle.vertex_indices for triangle in message.meshes[0].triangles]).reshape(-1, 3)
            size = 2 * np.abs(vertices).max(0, initial=0)
            return Obstacle(Box(pose @ _first_pose(message.mesh_poses), size), Mesh(vertices, faces))
        if message.primitives and len(size := np.array(message.primitives[0].dimensions)) == 3:
            return Obstacle(Box(pose @ _first_pose(message.primitive_poses), size))
        return None


def _collision_object(header: Any, change: Change) -> Any:
    kind, obstacle = message_class(OBJECT), change.obstacle
    message = kind(header=header, id=change.name, operation=getattr(kind, change.operation))
    if obstacle is None:
        return message
    message.pose = messages.pose(obstacle.box.pose)
    if change.operation == "ADD" and obstacle.mesh:
        message.meshes = [messages.mesh(obstacle.mesh)]
        message.mesh_poses = [messages.pose(np.eye(4))]
    elif change.operation == "ADD":
        primitive = message_class("shape_msgs/SolidPrimitive")
        message.primitives = [primitive(type=primitive.BOX, dimensions=obstacle.box.size.tolist())]
        message.primitive_poses = [messages.pose(np.eye(4))]
    return message


def _matrix(pose: Any) -> np.ndarray:
    rotation, position = pose.orientation, pose.position
    return from_xyzw((rotation.x, rotation.y, rotation.z, rotation.w), (position.x, position.y, position.z))


def _first_pose(poses: list[Any]) -> np.ndarray:
    return _matrix(poses[0]) if poses else np.eye(4)
