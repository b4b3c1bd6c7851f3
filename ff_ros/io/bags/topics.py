"""Finding which of a recording's topics play which part."""

import posixpath
import re
from collections.abc import Mapping
from copy import copy
from pathlib import PurePosixPath
from typing import Any

from ff_ros.errors import InputError
from ff_ros.io.bags.bag import Recording, Topic
from ff_ros.io.ros.bundle import frame_id_of
from ff_ros.io.ros.color import COLOR
from ff_ros.io.ros.images import DEPTH
from ff_ros.io.ros.roles import COMPRESSED_CLOUD, IMAGES, MAIN_ROLES, ROLES
from ff_ros.io.ros.transports import CLOUD_FORMATS, packed_encoding

# 16-bit images that are not depth.
NOT_DEPTH = re.compile(
    r"(?<![a-z])(ir|infra\d?|infrared|label|labels|mask|confidence|disparity|noise|intensity|range_image)(?![a-z])"
)
COLOR_NAME = re.compile(r"(?<![a-z])(colou?r|rgb)/")
TRANSPORT = re.compile(r"/(compressed|compressedDepth|zstd|zlib|draco|cloudini)$")


def choose_topics(
    recording: Recording, given: Mapping[str, str], calibrated: bool = False, camera: str = ""
) -> tuple[dict[str, str], list[str]]:
    """Each role's topic, and notes on what is left out. `given` wins; if `calibrated`, no CameraInfo is needed."""
    chosen = {role: _named(recording, role, topic) for role, topic in given.items() if topic}
    notes = []
    if not chosen.keys() & MAIN_ROLES:
        role, candidates = main_topics(_of_camera(recording, camera) if camera else recording, chosen, calibrated)
        chosen[role] = _only(role, candidates, camera)
    if "depth" in chosen and "camera_info" not in chosen and not calibrated:
        infos = _closest(recording, chosen["depth"], _of_role(recording, "camera_info"))
        if not infos:
            raise InputError(
                f"there is no CameraInfo for {chosen['depth']}; a bag without one needs --intrinsics FX FY CX CY"
            )
        chosen["camera_info"] = _only("camera_info", infos, camera)
    if "depth" in chosen and "color" not in chosen:
        colors = [name for name, topic in recording.topics.items() if _is_color(name, topic)]
        colors = _closest(recording, chosen["depth"], _one_transport_each(recording, colors))
        if len(colors) == 1:
            chosen["color"] = colors[0]
        elif colors:
            notes.append(f"colour is left out: pass --color with one of {', '.join(colors)}")
    if "color" in chosen and "color_info" not in chosen:
        infos = _closest(recording, chosen["color"], _of_role(recording, "color_info"))
        if len(infos) == 1:
            chosen["color_info"] = infos[0]
    return chosen, notes


def _of_camera(recording: Recording, camera: str) -> Recording:
    """With only the topics that have the camera's name in theirs, such as `/wrist_camera/depth` for `wrist`."""
    own, word = copy(recording), re.compile(rf"(?<![A-Za-z0-9]){camera}(?![A-Za-z0-9])")
    own.topics = {name: topic for name, topic in recording.topics.items() if word.search(name)}
    if not own.topics:
        raise InputError(f"no topic is named after the camera {camera!r}; pass --remap {camera}/depth:=TOPIC")
    return own


def main_topics(recording: Recording, taken: Mapping[str, str], calibrated: bool = False) -> tuple[str, list[str]]:
    """The role that makes frames, depth where it can, and the topics that could fill it."""
    topics = recording.topics
    depths = [name for name, topic in topics.items() if name not in taken.values() and _is_depth(name, topic)]
    clouds = [name for name in _of_role(recording, "points") if not _has_instances(topics[name].sample)]
    if depths and (calibrated or _of_role(recording, "camera_info") or not clouds):
        return "depth", _one_transport_each(recording, depths)
    if not clouds:
        found = ", ".join(f"{name} ({topic.kind})" for name, topic in topics.items())
        raise InputError(
            f"there is no depth image and no point cloud; name one with --depth or --points. Found: {found}"
        )
    return "points", _one_transport_each(recording, clouds)


def fragments_topic(recording: Recording, given: str | None) -> str | None:
    """The cloud of pieces to assemble: the one given, or the recording's own if it holds nothing to complete."""
    if given:
        return _named(recording, "points", given)
    clouds = _of_role(recording, "points")
    has_depth = any(_is_depth(name, topic) for name, topic in recording.topics.items())
    if clouds and not has_depth and all(_has_instances(recording.topics[name].sample) for name in clouds):
        return _only("fragments", clouds)
    return None


def nearness(name: str, topic: str) -> tuple[int, int]:
    """How well one topic's namespace suits another topic: what they share, then how little else it has."""
    shared = len(PurePosixPath(posixpath.commonpath([f"/{name}", f"/{topic}"])).parts)
    return shared, shared - len(PurePosixPath(f"/{name.lstrip('/')}").parts)


def _has_instances(cloud: Any) -> bool:
    return any(field.name == "instance" for field in getattr(cloud, "fields", ()))


def _of_role(recording: Recording, role: str) -> list[str]:
    return [name for name, topic in recording.topics.items() if topic.kind in ROLES[role].types]


def _named(recording: Recording, role: str, topic: str) -> str:
    candidates = _of_role(recording, role)
    for name in candidates:
        if name.strip("/") == topic.strip("/"):
            return name
    raise InputError(f"there is no {role} topic {topic}; of that type there is {', '.join(candidates) or 'none'}")


def _only(role: str, candidates: list[str], camera: str = "") -> str:
    if len(candidates) > 1:
        flag = f"--remap {camera}/{role}:=TOPIC" if camera else "--" + role.replace("_", "-")
        raise InputError(f"there is a choice of {role} topics; pass {flag} with one of: {', '.join(candidates)}")
    return candidates[0]


def _encoding(topic: Topic) -> str:
    sample = topic.sample
    return getattr(sample, "encoding", None) or packed_encoding(sample) or getattr(sample, "format", "")


def _is_depth(name: str, topic: Topic) -> bool:
    encoding = _encoding(topic)
    looks_like = encoding.split(";")[0] in DEPTH or "compressedDepth" in encoding
    return topic.kind in IMAGES and looks_like and not NOT_DEPTH.search(name.lower())


def _is_color(name: str, topic: Topic) -> bool:
    """By its name too, so that an encoding which we cannot read is reported."""
    if topic.kind not in IMAGES or _is_depth(name, topic) or NOT_DEPTH.search(name.lower()):
        return False
    encoding = _encoding(topic).split(";")[0]
    return encoding in {*COLOR, "jpeg", "jpg"} - {"mono8"} or bool(COLOR_NAME.search(name.lower()))


def _one_transport_each(recording: Recording, names: list[str]) -> list[str]:
    """One image is often recorded in several transports. Takes the one with most frames, and the raw one if close."""

    def merit(name: str) -> tuple[bool, float]:
        topic = recording.topics[name]
        loses_depth = _is_depth(name, topic) and "jpeg" in _encoding(topic)
        is_unreadable = topic.kind == COMPRESSED_CLOUD and _encoding(topic) not in CLOUD_FORMATS
        return not (loses_depth or is_unreadable), topic.count * (1.0 if TRANSPORT.search(name) else 1.1)

    transports: dict[str, list[str]] = {}
    for name in names:
        transports.setdefault(TRANSPORT.sub("", name), []).append(name)
    return [max(names, key=merit) for names in transports.values()]


def _closest(recording: Recording, topic: str, candidates: list[str]) -> list[str]:
    """Those that share most of their path with `topic`, then its frame."""

    def closeness(name: str) -> tuple[int, bool]:
        samples = [recording.topics[candidate].sample for candidate in (name, topic)]
        return nearness(name, topic)[0], all(samples) and frame_id_of(samples[0]) == frame_id_of(samples[1])

    best = max(map(closeness, candidates), default=None)
    return [name for name in candidates if closeness(name) == best]
