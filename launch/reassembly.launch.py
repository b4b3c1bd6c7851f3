"""From camera to goal poses: completion feeds assembly. It takes the arguments of completion.launch.py."""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription
from launch.substitutions import LaunchConfiguration

from launch import LaunchDescription

HERE = Path(__file__).parent


def generate_launch_description():
    assembly = {"fragments": "completion/objects", "params_file": LaunchConfiguration("assembly_params_file")}
    return LaunchDescription(
        [
            DeclareLaunchArgument("target_frame", description="the robot's fixed frame, in which views are fused"),
            DeclareLaunchArgument("assembly_params_file", default_value="", description="for the assembly node"),
            IncludeLaunchDescription(str(HERE / "completion.launch.py")),
            GroupAction(
                [IncludeLaunchDescription(str(HERE / "assembly.launch.py"), launch_arguments=assembly.items())]
            ),
        ]
    )
