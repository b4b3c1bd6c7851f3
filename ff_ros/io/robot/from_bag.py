"""The robot that a recording describes."""

from ff_ros.errors import InputError
from ff_ros.io.bags.bag import Recording, message_of
from ff_ros.io.bags.topics import nearness
from ff_ros.io.robot.mask import RobotMask, robot_of_file, robot_of_text
from ff_ros.settings import StreamSettings


def robot_of_bag(bag: Recording, camera_topic: str, settings: StreamSettings) -> RobotMask | None:
    """As `robot_mask` says. `auto` takes the `robot_description` nearest the camera, however late it was recorded."""
    if settings.robot_mask == "none":
        return None
    if settings.robot_mask != "auto":
        return robot_of_file(settings.robot_mask, settings.robot_padding)
    topics = [name for name, topic in bag.topics.items() if _is_description(name, topic.kind)]
    if not topics:
        return None
    nearest = max(topics, key=lambda name: nearness(name, camera_topic))
    try:
        description = next(message_of(record) for record in bag.records() if record.topic == nearest)
        return robot_of_text(description.data, settings.robot_padding)
    except InputError as error:
        return RobotMask([], settings.robot_padding, [f"the robot is not masked: {error}"])


def _is_description(topic: str, kind: str) -> bool:
    return topic.split("/")[-1] == "robot_description" and kind == "std_msgs/msg/String"
