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
from ff_ros.io.ros.outputs.obstacles import Obstacle
from ff_ros.io.ros.outputs.planning_scene import Change, SceneMirror
from ff_ros.nodes.messages import make, message_class, messages
from ff_ros.nodes.serving import ServingNode

OBJECT, SCENE = "moveit_msgs/msg/CollisionObject", "moveit_msgs/msg/PlanningScene"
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
        self._listeners = 0
        node.listen(f"{namespace}monitored_planning_scene", [SCENE], self._hear, depth=100, reliability="auto")

        self._service = importlib.import_module("moveit_msgs.srv").GetPlanningScene
        self._client = node.create_client(self._service, f"{namespace}get_planning_scene")
        self._question: Any = None
        self._asked_at = -np.inf
        self._has_heard = False
        self._sent_at: dict[str, float] = {}  # each id's last ADD or REMOVE

    @property
    def is_listening(self) -> bool:
        return self._output.listeners > 0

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
        self._publish([_collision_object(header, change) for change in changes])

    def _publish(self, sent: list[Any]) -> None:
        if self._as_diff and sent:
            state, changed = make("moveit_msgs/RobotState", is_diff=True), make("moveit_msgs/PlanningSceneWorld")
            changed.collision_objects = sent
            sent = [make(SCENE, is_diff=True, robot_state=state, world=changed)]
        for message in sent:
            self._output.publish(message)

    def tell(self, news: Callable[[SceneMirror], None]) -> None:
        with self._lock:
            news(self.mirror)

    def tick(self) -> None:
        """Ask for the scene's names once a second, in case a message was lost or move_group has restarted."""
        waited_s = time.monotonic() - self._asked_at
        unanswered = self._question is not None and not self._question.done()
        if waited_s > (ANSWER_WITHIN_S if unanswered else ASK_EVERY_S) and self._client.service_is_ready():
            if unanswered:
                self._client.remove_pending_request(self._question)
            self._ask(with_shapes=False)

    def close(self) -> None:
        self._node.destroy_client(self._client)

    def _ask(self, with_shapes: bool) -> None:
        request = self._service.Request()
        parts = request.components
        parts.components = parts.ROBOT_STATE_ATTACHED_OBJECTS
        parts.components |= parts.WORLD_OBJECT_GEOMETRY if with_shapes else parts.WORLD_OBJECT_NAMES

        def answered(question: Any) -> None:
            if (answer := question.result()) is None or self._node.settings is None:
                return
            names = (each.id for each in answer.scene.world.collision_objects)
            if not with_shapes and any(map(self.mirror.is_stranger, names)):
                self._ask(with_shapes=True)
            else:
                with self._node.lock:
                    self._node.guarded(lambda: self._hear(answer.scene, self._asked_at - DELIVERY_S))

        self._question, self._asked_at = self._client.call_async(request), time.monotonic()
        self._question.add_done_callback(answered)

    def _hear(self, scene: Any, true_as_of: float = np.inf) -> None:
        """A scene or a diff. What we sent after `true_as_of`, in monotonic time, may not be in it yet."""
        remove = message_class(OBJECT).REMOVE
        held, world = [each.object for each in scene.robot_state.attached_collision_objects], scene.world
        attached = [each.id for each in held if each.operation != remove]
        with self._lock:
            present = {
                each.id: self._obstacle_of(each) if self.mirror.is_stranger(each.id) else None
                for each in world.collision_objects
                if each.operation != remove
            }
            if scene.is_diff:
                removed = [each.id for each in world.collision_objects if each.operation == remove]
                detached = [each.id for each in held if each.operation == remove]
                self.mirror.hear_diff(present, removed, attached, detached)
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

    def _obstacle_of(self, message: Any) -> Obstacle | None:
        """What `_collision_object` once made, as MoveIt gives it back: in its planning frame."""
        pose = _matrix(message.pose)
        with suppress(MissingTransform):  # a virtual joint that TF does not carry is the identity in MoveIt too
            pose = self._transforms.lookup(self._frame, message.header.frame_id or self._frame, 0.0) @ pose
        if message.meshes:
            vertices = np.array([(each.x, each.y, each.z) for each in message.meshes[0].vertices]).reshape(-1, 3)
            faces = np.array([each.vertex_indices for each in message.meshes[0].triangles]).reshape(-1, 3)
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
    turn, shift = pose.orientation, pose.position
    return from_xyzw((turn.x, turn.y, turn.z, turn.w), (shift.x, shift.y, shift.z))


def _first_pose(poses: list[Any]) -> np.ndarray:
    return _matrix(poses[0]) if poses else np.eye(4)
