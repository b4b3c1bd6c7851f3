"""A recording in any format, as a stream of messages."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ff_ros.errors import InputError
from ff_ros.io.bags import moveit_types, realsense_viewer
from ff_ros.io.bags.formats import SUFFIXES, Record, full_name, payload_of, records_of
from ff_ros.io.files.frames import in_counting_order
from ff_ros.io.ros.messages import Messages
from ff_ros.io.ros.roles import COMPRESSED_CLOUD, ROLES, TRANSFORMS

SENSOR_KINDS = {kind for role in ROLES.values() for kind in role.types}
TREE_MESSAGES = 2000  # of a TF topic: enough to learn the tree's shape
COMPRESSED_CLOUD_FIELDS = (
    "std_msgs/Header header\nuint32 height\nuint32 width\nsensor_msgs/PointField[] fields\nbool is_bigendian\n"
    "uint32 point_step\nuint32 row_step\nuint8[] compressed_data\nbool is_dense\nstring format"
)


@cache
def typestore(encoding: str) -> Any:
    store = get_typestore(Stores.ROS1_NOETIC if encoding == "ros1" else Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg(COMPRESSED_CLOUD_FIELDS, COMPRESSED_CLOUD))
    if encoding == "ros1":
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TRANSFORMS))
    else:
        for name, definition in moveit_types.DEFINITIONS.items():
            store.register(get_types_from_msg(definition, name))
    return store


bag_messages = Messages(lambda kind, /, **fields: typestore("cdr").types[full_name(kind)](**fields))


def message_of(record: Record) -> Any:
    if record.encoding not in ("cdr", "ros1"):
        raise InputError(f"{record.topic} is encoded as {record.encoding!r}; only cdr and ros1 can be read")
    store = typestore(record.encoding)
    try:
        read = store.deserialize_cdr if record.encoding == "cdr" else store.deserialize_ros1
        message = read(payload_of(record), record.kind)
    except Exception as error:  # the generated parsers raise whatever damaged bytes happen to trip
        raise InputError(f"a message on {record.topic} is damaged") from error
    realsense_viewer.name_frame(record.topic, message)
    return message


@dataclass
class Topic:
    kind: str
    count: int = 0
    sample: Any = None  # the first readable message of a sensor topic
    first_time: float = 0.0  # of recording
    last_time: float = 0.0
    longest_gap: float = 0.0  # between two messages, in seconds


@dataclass
class Tree:
    """What a TF topic and its `_static` twin say about their frames."""

    static: dict[str, Any] = field(default_factory=dict)  # each child's last transform
    moving_parents: dict[str, str] = field(default_factory=dict)

    @property
    def parents(self) -> dict[str, str]:
        return {child: link.header.frame_id.lstrip("/") for child, link in self.static.items()} | self.moving_parents


class Recording:
    """Messages in the order received. Making one reads it through once, for its topics and transforms."""

    def __init__(self, name: str, records: Callable[[], Iterable[Record]]) -> None:
        self.name, self.records = name, records
        self.topics: dict[str, Topic] = {}
        self.trees: dict[str, Tree] = {}  # by TF topic, less any `_static`
        for record in records():
            topic = self.topics.setdefault(
                record.topic, Topic(record.kind, first_time=record.time, last_time=record.time)
            )
            topic.longest_gap = max(topic.longest_gap, record.time - topic.last_time)
            topic.count, topic.last_time = topic.count + 1, record.time
            with suppress(InputError):  # replay counts it
                self._survey(record, topic)

    def _survey(self, record: Record, topic: Topic) -> None:
        if record.kind in SENSOR_KINDS or realsense_viewer.DECLARATIONS.fullmatch(record.topic):
            topic.sample = topic.sample or message_of(record)
        elif record.kind == TRANSFORMS:
            tree = self.trees.setdefault(record.topic.removesuffix("_static"), Tree())
            if record.topic.endswith("_static"):
                tree.static |= _by_child(record)
            elif topic.count <= TREE_MESSAGES:
                tree.moving_parents |= Tree(_by_child(record)).parents


class Bag(Recording):
    """A recording in files. `damage` says, by file, where reading had to stop."""

    def __init__(self, path: Path) -> None:
        self.path, self.files = path, _files_of(path)
        self.damage: dict[str, str] = {}
        super().__init__(path.name, self._read)
        if not self.topics:
            raise InputError(f"{path} holds no messages" + "".join(f"; {text}" for text in self.damage.values()))

    def _read(self) -> Iterator[Record]:
        for file in self.files:
            count = 0
            try:
                for record in records_of(file):
                    count += 1
                    yield record
            except Exception as error:
                if isinstance(error, InputError | PermissionError) and len(self.files) == 1:
                    raise
                reason = str(error) or type(error).__name__
                self.damage[file.name] = f"{file.name} is cut off or damaged after {count} messages ({reason})"


def _by_child(record: Record) -> dict[str, Any]:
    return {link.child_frame_id.lstrip("/"): link for link in message_of(record).transforms}


def _files_of(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    folder = path.parent if path.name == "metadata.yaml" else path
    if not folder.is_dir():
        return [path]
    files = [file for file in folder.iterdir() if file.suffix.lower() in SUFFIXES and not file.name.startswith(".")]
    # Playing a compressed bag leaves its files unpacked beside the packed ones.
    files = [file for file in files if file.suffix != ".zstd" or file.with_suffix("") not in files]
    if not files:
        raise InputError(f"{folder} holds no .mcap, .db3 or .bag file")
    return in_counting_order(files)
