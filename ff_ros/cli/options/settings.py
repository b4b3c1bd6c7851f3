"""Command-line flags from a settings class."""

import argparse
from collections.abc import Container, Iterable
from pathlib import Path
from typing import get_origin

from ff_ros.cli.options.settings_file import read_settings_file
from ff_ros.settings import G, Group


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
    flags = {name: value for name in only or kind.model_fields if (value := getattr(arguments, name, None)) is not None}
    return kind.checked(from_file | flags)
