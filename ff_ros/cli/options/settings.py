"""Command-line flags from a settings class."""

import argparse
from collections.abc import Container, Iterable
from pathlib import Path
from typing import Any, get_origin

from ff_ros.cli.options.settings_file import read_settings_file
from ff_ros.errors import InputError
from ff_ros.settings import CAMERA_SETTINGS, G, Group, NodeSettings


def add_settings_arguments(
    parser: argparse.ArgumentParser, kind: type[Group], only: Container[str] | None = None
) -> None:
    group = parser.add_argument_group("settings")
    group.add_argument("--config", type=Path, help="a YAML or ROS parameter file; flags win over it")
    for name, field in kind.model_fields.items():
        if only is not None and name not in only:
            continue
        flag = "--" + name.replace("_", "-")
        default = "" if field.default in ("", ()) else f" (default: {field.default})"
        about = f"{field.description}{default}".replace("%", "%%").replace("`", "")
        if field.annotation is bool:
            group.add_argument(flag, action=argparse.BooleanOptionalAction, help=about)
        else:
            group.add_argument(
                flag, nargs="+" if get_origin(field.annotation) is tuple else None, metavar="X", help=about
            )


def settings_from(arguments: argparse.Namespace, kind: type[G], node_name: str, only: Iterable[str] = ()) -> G:
    """`kind` may be wider than the flags offered, so that a node's parameter file serves the command line too."""
    from_file = read_settings_file(arguments.config, node_name) if arguments.config else {}
    flags = _flags(arguments, only or kind.model_fields)
    offered = [name for name in CAMERA_SETTINGS if hasattr(arguments, name) and name not in flags]
    return kind.checked(from_file | _of_every_camera(from_file, offered) | flags)


def cell_settings_from(arguments: argparse.Namespace) -> NodeSettings:
    """For a command that reads all of a node's cameras. A flag wins over each camera's own value too."""
    from_file = read_settings_file(arguments.config, "completion") if arguments.config else {}
    flags = _flags(arguments, NodeSettings.model_fields)
    kept = {name: value for name, value in from_file.items() if str(name).rpartition(".")[2] not in flags}
    return NodeSettings.checked(kept | flags)


def _flags(arguments: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def _of_every_camera(values: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """A command reads one camera. So it takes these settings from a file for several only where they all agree."""
    if not any("." in str(name) for name in values):
        return {}
    settings, agreed = NodeSettings.checked(values), {}
    for name in names:
        agreed[name], *others = {getattr(settings.for_camera(camera), name) for camera in settings.cameras}
        if others:
            flag = "--" + name.replace("_", "-")
            raise InputError(f"the cameras in the settings file differ in {name}; give this one's with {flag}")
    return agreed
