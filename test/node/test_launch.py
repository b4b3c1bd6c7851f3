"""The launch files. Those that start a node need `launch_ros`, and this package built and sourced."""

import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from ff_ros import InputError
from ff_ros.assembly.settings import AssemblyNodeSettings
from ff_ros.nodes.launching.arguments import file_parameters, settings_of, unknown_arguments, values_of
from ff_ros.nodes.launching.presets import camera_preset, camera_topics, preset_names
from ff_ros.settings import NodeSettings

ROOT = Path(__file__).parents[2]
SETTINGS = NodeSettings.model_json_schema()["properties"]
needs_launch = pytest.mark.skipif(not (find_spec("launch_ros") and shutil.which("ros2")), reason="needs launch_ros")


@pytest.mark.parametrize("name", preset_names(ROOT))
def test_camera_presets_are_valid(name):
    preset = camera_preset(ROOT, name)
    assert preset["topics"].keys() == {"depth", "camera_info", "color", "color_info"}
    assert NodeSettings.checked(preset["parameters"]).lens != "auto"


def test_naming_a_cloud_takes_the_presets_depth_away():
    topics = camera_topics(camera_preset(ROOT, "gazebo"), {"points": "/cloud", "depth": ""})
    assert topics.keys() == {"points", "color", "color_info"}


def test_arguments_take_their_settings_types():
    given = {"max_range": "1", "prompt": "123", "workspace": "[-1, -1, 0, 1, 1, 1.5]", "streaming": "False", "seed": ""}
    given |= {"exclude": "['hand 1 1 1', 'tool 2 2 2']", "cameras": "wrist,top", "viewpoint": "[]", "target_frame": "a"}
    assert NodeSettings.checked(values_of(given, SETTINGS)) == NodeSettings(
        max_range=1.0,
        prompt="123",
        workspace=(-1, -1, 0, 1, 1, 1.5),
        streaming=False,
        exclude=("hand 1 1 1", "tool 2 2 2"),
        cameras=("wrist", "top"),
        target_frame="a",
    )


def test_mistakes_are_named():
    for name, text in {"max_range": "far", "moveit": "true", "streaming": "maybe", "max_objects": "2.5"}.items():
        with pytest.raises(ValueError, match=f"{name} must be"):
            values_of({name: text}, SETTINGS)
    with pytest.raises(ValueError, match="does not exist"):
        file_parameters("nowhere.yaml", "/completion")
    with pytest.raises(ValueError, match="choose from azure_kinect"):
        camera_preset(ROOT, "kinect")
    given = ["max_rang", "robot_ip", "prompt"]
    assert len(unknown_arguments(given, SETTINGS, only_near_misses=False)) == 2
    assert unknown_arguments(given, SETTINGS, True) == ["there is no argument 'max_rang'; did you mean 'max_range'?"]


def test_a_file_gives_a_node_its_own_sections_over_the_wildcards(tmp_path):
    def section(**values):
        return {"ros__parameters": values}

    content = {
        "cell": {"completion": section(seed=1, wrist={"lens": "raw"})},
        "/*/completion": section(seed=2, steps=2),
    }
    (tmp_path / "file.yaml").write_text(yaml.safe_dump(content | {"/other": section(seed=3)}, sort_keys=False))
    assert file_parameters(str(tmp_path / "file.yaml"), "/cell/completion") == {
        "seed": 1,
        "steps": 2,
        "wrist.lens": "raw",
    }
    assert file_parameters(str(tmp_path / "file.yaml"), "/completion") is None
    shipped = file_parameters(str(ROOT / "config" / "completion.yaml"), "/a/b/completion")
    assert NodeSettings.checked(shipped) == NodeSettings()


def test_a_released_parameter_file_keeps_every_value():
    stored = file_parameters(str(ROOT / "test" / "released" / "parameters.yaml"), "/completion")
    settings = NodeSettings.checked(stored).model_dump(mode="json")
    assert {name: settings.get(name, False) for name in stored} == stored


def test_cameras_may_differ_in_their_own_settings():
    settings = NodeSettings.checked(
        {"cameras": ["a", "b"], "target_frame": "base", "lens": "raw", "b.lens": "rectified"}
    )
    assert [settings.for_camera(name).lens for name in "ab"] == ["raw", "rectified"]
    with pytest.raises(InputError, match="does not name 'c'"):
        NodeSettings.checked({"c.lens": "raw"})


@pytest.mark.parametrize(("node", "kind"), [("completion", NodeSettings), ("assembly", AssemblyNodeSettings)])
def test_a_node_describes_every_setting(node, kind, tmp_path):
    script = tmp_path / node
    script.write_text(f'#!/bin/sh\ncd "{ROOT}" && exec "{sys.executable}" -m ff_ros.nodes.{node} "$@"')
    script.chmod(0o755)
    described = settings_of(str(script))
    assert described.keys() == {*kind.model_fields, "use_sim_time"}
    assert {schema["type"] for schema in described.values()} <= {"string", "integer", "number", "boolean", "array"}


def test_launching_needs_none_of_the_nodes_packages():
    script = "import sys, ff_ros.nodes.launching.arguments, ff_ros.nodes.launching.presets; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT).split()
    assert not {"numpy", "pydantic", "torch"} & set(loaded)


@contextmanager
def launched(file, *arguments):
    process = subprocess.Popen(["ros2", "launch", "--noninteractive", "ff_ros", f"{file}.launch.py", *arguments])
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        process.wait(30)


def state_of(ros, process, name, namespace):
    """A node's parameters and the topics that it subscribes to, once it is active."""
    from lifecycle_msgs.srv import GetState
    from rcl_interfaces.msg import Parameter as Message
    from rcl_interfaces.srv import GetParameters, ListParameters
    from rclpy.parameter import Parameter

    from ff_ros.demo.process import spin_until

    node = ros.create_node("inspector", namespace=namespace)

    def call(service, kind, **fields):
        client = node.create_client(kind, f"{name}/{service}")
        spin_until(node, client.service_is_ready, process)
        answer = client.call_async(kind.Request(**fields))
        spin_until(node, answer.done, process)
        return answer.result()

    assert call("get_state", GetState).current_state.label == "active"
    names = call("list_parameters", ListParameters).result.names
    values = call("get_parameters", GetParameters, names=names).values
    parameters = [Parameter.from_parameter_msg(Message(name=n, value=v)) for n, v in zip(names, values, strict=True)]
    spin_until(node, lambda: (name, namespace) in node.get_node_names_and_namespaces(), process)
    topics = {topic for topic, _ in node.get_subscriber_names_and_types_by_node(name, namespace)}
    node.destroy_node()
    return {parameter.name: parameter.value for parameter in parameters}, topics


@needs_launch
def test_arguments_win_over_the_file_and_that_over_the_preset(ros, tmp_path):
    values = {"target_frame": "file", "lens": "raw", "max_objects": 7, "workspace": [], "viewpoint": [0, 0.5, 1]}
    (tmp_path / "file.yaml").write_text(yaml.safe_dump({"/cell/completion": {"ros__parameters": values}}))
    arguments = ["camera:=gazebo", "points:=/cloud", "namespace:=cell", f"params_file:={tmp_path / 'file.yaml'}"]
    with launched("completion", *arguments, "target_frame:=123", "max_range:=1", "exclude:=hand 1 1 1") as process:
        parameters, topics = state_of(ros, process, "completion", "/cell")
    expected = {"target_frame": "123", "lens": "raw", "max_objects": 7, "max_range": 1.0, "use_sim_time": True}
    assert (expected | {"exclude": ["hand 1 1 1"]}).items() <= parameters.items()
    assert "/cloud" in topics
    assert "/rgbd_camera/depth_image" not in topics


@needs_launch
def test_reassembly_takes_several_cameras_and_keeps_the_two_nodes_settings_apart(ros):
    cameras = ["cameras:=wrist,top", "wrist.camera:=realsense", "top.camera:=orbbec", "top.depth:=/top"]
    with launched(
        "reassembly", *cameras, "target_frame:=base", "seed:=1", "assembly_seed:=2", "namespace:=two"
    ) as process:
        parameters, topics = state_of(ros, process, "completion", "/two")
        assembly, fragments = state_of(ros, process, "assembly", "/two")
    assert [parameters[name] for name in ("wrist.lens", "top.lens", "seed")] == ["rectified", "raw", 1]
    assert {"/camera/camera/depth/image_rect_raw", "/top", "/camera/depth/camera_info"} <= topics
    assert (assembly["seed"], "/two/completion/objects" in fragments) == (2, True)


@needs_launch
@pytest.mark.parametrize(("file", "kind"), [("completion", NodeSettings), ("assembly", AssemblyNodeSettings)])
def test_every_setting_is_shown_and_an_unknown_argument_refused(file, kind):
    command = ["ros2", "launch", "ff_ros", f"{file}.launch.py"]
    shown = subprocess.check_output([*command, "--show-args"], text=True)
    assert [name for name in kind.model_fields if f"'{name}':" not in shown] == []
    refused = subprocess.run([*command, "devise:=cpu"], capture_output=True, text=True, timeout=60)
    assert refused.returncode == 1
    assert "did you mean 'device'" in refused.stdout + refused.stderr
