"""Complete the objects that a depth camera sees. An argument that is left empty changes nothing."""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

from ff_ros.nodes.launching import COMMON_ARGUMENTS, camera_preset, is_true, parameter_layers
from launch import LaunchDescription

TOPICS = ("depth", "camera_info", "points", "color", "color_info", "labels", "exclusion")
ARGUMENTS = {
    "camera": "realsense, zed, orbbec, oak, azure_kinect or gazebo",
    **{topic: f"the {topic} topic" for topic in TOPICS},
    "target_frame": "a fixed frame for the results",
    "prompt": "complete only the things named",
    **COMMON_ARGUMENTS,
    "rviz": "true to open RViz",
    "rviz_frame": "RViz's fixed frame, if not target_frame or the preset's",
}


def nodes(context):
    given = {name: context.launch_configurations[name] for name in ARGUMENTS}
    share = Path(get_package_share_directory("ff_ros"))
    preset = camera_preset(share, given["camera"])
    topics = preset["topics"] | {topic: given[topic] for topic in TOPICS if given[topic]}
    common = {"namespace": given["namespace"] or None, "output": "screen"}
    parameters = parameter_layers(given, preset["parameters"], ("target_frame", "prompt"))
    started = [
        Node(package="ff_ros", executable="completion_node", parameters=parameters, remappings=topics.items(), **common)
    ]
    if is_true(given["rviz"] or "false"):
        frame = given["rviz_frame"] or given["target_frame"] or preset["frame"] or "map"
        layout = ["-d", str(share / "config" / "completion.rviz"), "-f", frame]
        clock = parameter_layers(given | {"params_file": ""}, preset["parameters"], ())
        started.append(Node(package="rviz2", executable="rviz2", arguments=layout, parameters=clock, **common))
    return started


def generate_launch_description():
    declared = [DeclareLaunchArgument(name, default_value="", description=about) for name, about in ARGUMENTS.items()]
    return LaunchDescription([*declared, OpaqueFunction(function=nodes)])
