"""Settings files: plain YAML, or a ROS parameter file. Commands and launch files both read them here.

It imports only PyYAML, because `ros2 launch` does not run on the nodes' Python.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from ff_ros.errors import InputError

Section = tuple[str, dict[str, Any]]  # a node's name, which may hold wildcards, and its values by dotted name

DEEPEST = 20


class _Loader(yaml.SafeLoader):
    """As in ROS, what looks like a date is text."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def read_sections(path: Path) -> list[Section]:
    """Plain `name: value` lines give one section, with an empty name."""
    try:
        tree = yaml.load(path.read_bytes(), _Loader) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(tree, dict):
        raise InputError(f"{path} should hold `name: value` lines")
    sections: dict[str, dict[str, Any]] = {}
    plain = {}
    for keys, value in _leaves(tree, (), path):
        if "ros__parameters" in keys:
            split = keys.index("ros__parameters")
            node = "".join(f"/{part}" for key in keys[:split] for part in key.split("/") if part)
            values, name = sections.setdefault(node or "/**", {}), ".".join(keys[split + 1 :])
            if name and value is not None:
                values[name] = value
        else:
            plain[".".join(keys)] = value
    if sections and plain:
        raise InputError(f"{path} has {next(iter(plain))!r} outside any ros__parameters, where it would be ignored")
    return list(sections.items()) or [("", plain)]


def merged(sections: list[Section]) -> dict[str, Any]:
    """A node's own name wins over a wildcard, and else the later section."""
    ordered = sorted(sections, key=lambda section: "*" not in section[0])
    return {name: value for _, values in ordered for name, value in values.items()}


def applies_to(section_name: str, node: str) -> bool:
    """`node` is a full name, such as `/cell/completion`."""
    wildcards = {"*": r"/\w+", "**": r"(/\w+)*"}
    pattern = "".join(wildcards.get(part, f"/{re.escape(part)}") for part in section_name.split("/") if part)
    return bool(re.fullmatch(pattern, node))


def _leaves(tree: dict, keys: tuple[str, ...], path: Path) -> Iterator[tuple[tuple[str, ...], Any]]:
    if len(keys) > DEEPEST:
        raise InputError(f"{path} is nested over {DEEPEST} deep")
    for key, branch in tree.items():
        if isinstance(branch, dict) and branch:
            yield from _leaves(branch, (*keys, str(key)), path)
        else:
            yield (*keys, str(key)), branch
