"""Reassemble the fragments in a cloud. An argument that is left empty changes nothing."""

from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

from ff_ros.nodes.launching import COMMON_ARGUMENTS, parameter_layers
from launch import LaunchDescription

ARGUMENTS = {"fragments": "the input topic, such as /completion/objects", **COMMON_ARGUMENTS}


def nodes(context):
    given = {name: context.launch_configurations[name] for name in ARGUMENTS}
    return [
        Node(
            package="ff_ros",
            executable="assembly_node",
            namespace=given["namespace"] or None,
            parameters=parameter_layers(given, {}, ()),
            remappings=[("fragments", given["fragments"])] if given["fragments"] else [],
            output="screen",
        )
    ]


def generate_launch_description():
    declared = [DeclareLaunchArgument(name, default_value="", description=about) for name, about in ARGUMENTS.items()]
    return LaunchDescription([*declared, OpaqueFunction(function=nodes)])
