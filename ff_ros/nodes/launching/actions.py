"""The descriptions that the files in launch/ return. Arguments win over the parameter file, and that over a preset."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_prefix, get_package_share_directory
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.launch_context import LaunchContext
from launch.launch_description import LaunchDescription
from launch.logging import get_logger
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from ff_ros.io.ros.roles import ROLES
from ff_ros.nodes.launching.arguments import (
    Schema,
    described,
    file_parameters,
    is_true,
    settings_of,
    unknown_arguments,
    values_of,
)
from ff_ros.nodes.launching.presets import camera_preset, camera_topics, preset_names

Given = Mapping[str, str]

COMMON = {"params_file": "a ROS parameter file", "namespace": "of the node"}
SHARED_WITH_ASSEMBLY = ("namespace", "use_sim_time", "tf_topic")


def completion_description() -> LaunchDescription:
    return _description("completion", _completion_arguments(), _completion_nodes)


def assembly_description() -> LaunchDescription:
    return _description("assembly", _assembly_arguments(), _assembly_nodes)


def reassembly_description() -> LaunchDescription:
    """The two nodes have settings of the same name, so assembly's arguments begin with `assembly_`."""
    own = {name: about for name, about in _assembly_arguments().items() if name not in SHARED_WITH_ASSEMBLY}
    del own["fragments"]

    def nodes(given: Given, namespace: str) -> list[Node]:
        assembly = {name: given[f"assembly_{name}"] for name in own} | {"fragments": "completion/objects"}
        assembly |= {name: given[name] for name in SHARED_WITH_ASSEMBLY}
        return _completion_nodes(given, namespace, needs_target_frame=True) + _assembly_nodes(assembly, namespace)

    arguments = _completion_arguments() | {f"assembly_{name}": about for name, about in own.items()}
    return _description("reassembly", arguments, nodes)


def _description(name: str, arguments: Given, nodes: Callable[[Given, str], list[Node]]) -> LaunchDescription:
    def start(context: LaunchContext) -> list[Node]:
        given = context.launch_configurations
        namespace = _full_namespace(given)
        _check_names(name, context, [*arguments, *_several_cameras_arguments(given)])
        return nodes(given, namespace)

    declared = [DeclareLaunchArgument(key, default_value="", description=about) for key, about in arguments.items()]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])


def _check_names(file: str, context: LaunchContext, known: list[str]) -> None:
    """Refuse an unknown argument. Where another launch file includes ours, it may be that file's, so only warn."""
    is_included = not any(Path(word).name == f"{file}.launch.py" for word in sys.argv)
    typed = [word.partition(":=")[0] for word in context.argv if not word.startswith("launch-prefix")]
    for sentence in unknown_arguments(context.launch_configurations if is_included else typed, known, is_included):
        if not is_included:
            raise ValueError(f"{sentence} --show-args lists them")
        get_logger("ff_ros").warning(sentence)


def _full_namespace(given: Given) -> str:
    """With what PushRosNamespace has put around us."""
    own = given["namespace"]
    outer = "" if own.startswith("/") else given.get("ros_namespace", "")
    return "".join(f"/{part}" for part in f"{outer}/{own}".split("/") if part)


def _settings(node: str) -> dict[str, Schema]:
    return settings_of(f"{get_package_prefix('ff_ros')}/lib/ff_ros/{node}_node")


def _share() -> Path:
    return Path(get_package_share_directory("ff_ros"))


def _assembly_arguments() -> dict[str, str]:
    settings = {name: described(schema) for name, schema in _settings("assembly").items()}
    topics = {"fragments": "the input topic, such as /completion/objects", "tf_topic": "in place of /tf"}
    return topics | COMMON | settings


def _assembly_nodes(given: Given, namespace: str) -> list[Node]:
    remappings = {"fragments": given["fragments"]} if given["fragments"] else {}
    remappings |= _tf_remappings(given["tf_topic"])
    return [_node("assembly", given, _parameters("assembly", given, namespace), remappings)]


def _tf_remappings(topic: str) -> dict[str, str]:
    return {"/tf": topic, "/tf_static": f"{topic}_static"} if topic else {}


def _completion_arguments() -> dict[str, str]:
    return {
        "camera": f"a preset: {', '.join(preset_names(_share()))}",
        **{name: f"the topic of {role.about}" for name, role in ROLES.items()},
        **COMMON,
        "rviz": "true to open RViz",
        "rviz_frame": "RViz's fixed frame, if not target_frame or the preset's",
        **{name: described(schema) for name, schema in _settings("completion").items()},
    }


def _camera_settings() -> dict[str, Schema]:
    return {name: schema for name, schema in _settings("completion").items() if schema.get("by_camera")}


def _several_cameras_arguments(given: Given) -> list[str]:
    """`NAME.camera`, `NAME.depth`, `NAME.lens` and so on. `_completion_nodes` checks the NAME."""
    names = ("camera", *ROLES, *_camera_settings()) if "cameras" in given else ()
    return [f"{key.partition('.')[0]}.{name}" for key in given if "." in key for name in names]


def _completion_nodes(given: Given, namespace: str, needs_target_frame: bool = False) -> list[Node]:
    chosen = _parameters("completion", given, namespace)
    if needs_target_frame and not chosen.get("target_frame"):
        raise ValueError("target_frame is needed: the robot's fixed frame, in which views are fused")
    _check_cameras(given, chosen.get("cameras", []))

    parameters: dict[str, Any] = {}
    remappings: dict[str, str] = {}
    preset_frame = ""
    for camera in chosen.get("cameras") or [""]:
        dot, slash = (f"{camera}.", f"{camera}/") if camera else ("", "")
        own = {name.removeprefix(dot): text for name, text in given.items() if name.startswith(dot)}
        preset = camera_preset(_share(), own.get("camera", ""))
        preset_frame = preset_frame or preset["frame"]
        remappings |= {slash + role: topic for role, topic in camera_topics(preset, own).items()}
        for name, value in preset["parameters"].items():
            if name not in chosen:
                parameters[dot + name if name in _camera_settings() else name] = value
        chosen |= {dot + name: value for name, value in values_of(own, _camera_settings()).items()}
    parameters |= chosen

    nodes = [_node("completion", given, parameters, remappings)]
    if is_true("rviz", given["rviz"] or "false"):
        nodes.append(_rviz(given, parameters, preset_frame))
    return nodes


def _check_cameras(given: Given, cameras: list[str]) -> None:
    for key in filter(given.get, given):
        camera, _, name = key.rpartition(".")
        if name in ("camera", *ROLES, *(_camera_settings() if camera else ())) and camera not in (cameras or [""]):
            meant = " or ".join(f"{known}.{name}" for known in cameras) or f"{name}, or cameras:={camera}"
            raise ValueError(f"{key} belongs to no camera; did you mean {meant}?")


def _rviz(given: Given, parameters: Mapping[str, Any], preset_frame: str) -> Node:
    frame = given["rviz_frame"] or parameters.get("target_frame") or preset_frame or "map"
    return Node(
        package="rviz2",
        executable="rviz2",
        namespace=given["namespace"] or None,
        arguments=["-d", str(_share() / "config" / "completion.rviz"), "-f", frame],
        parameters=[{"use_sim_time": parameters.get("use_sim_time", False)}],
        remappings=list(_tf_remappings(parameters.get("tf_topic", "")).items()),
        output="screen",
    )


def _parameters(node: str, given: Given, namespace: str) -> dict[str, Any]:
    from_file = file_parameters(given["params_file"], f"{namespace}/{node}") if given["params_file"] else {}
    if from_file is None:
        get_logger("ff_ros").warning(f"{given['params_file']} has no section for {namespace}/{node}; key one /**")
    return (from_file or {}) | values_of(given, _settings(node))


def _node(node: str, given: Given, parameters: Mapping[str, Any], remappings: Given) -> Node:
    # ROS can pass no empty list, and that is the default of every list.
    typed = {name: _verbatim(value) for name, value in parameters.items() if value != []}
    return Node(
        package="ff_ros",
        executable=f"{node}_node",
        namespace=given["namespace"] or None,
        parameters=[typed] if typed else [],
        remappings=list(remappings.items()),
        output="screen",
    )


def _verbatim(value: Any) -> Any:
    """launch_ros would read text as YAML, and make a mapping of the prompt `cup: red`."""
    if isinstance(value, str):
        return ParameterValue(value, value_type=str)
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ParameterValue(value)
    if isinstance(value, list) and any(isinstance(item, float) for item in value):
        return [float(item) for item in value]  # ROS takes no list of mixed types
    return value
