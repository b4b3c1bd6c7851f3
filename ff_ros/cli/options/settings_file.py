"""Settings from a file."""

from pathlib import Path
from typing import Any

import yaml

from ff_ros.errors import InputError

NodeName = tuple[str, ...]  # its namespaces, then its own name

WILDCARDS = ("*", "**")


def read_settings_file(path: Path, node_name: str) -> dict[str, Any]:
    """Plain YAML, or a ROS parameter file's sections for this node."""
    try:
        content = yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} should hold `name: value` lines")
    sections = _parameter_sections(content, ())
    if not sections:
        return _dotted(content)
    ours = [(node, values) for node, values in sections if not node or node[-1] in (node_name, *WILDCARDS)]
    if not ours:
        raise InputError(f"{path} has no parameters for the node {node_name!r}, only for {_name(sections[0][0])}")
    by_namespace = {node[:-1]: node for node, _ in ours if node and node[0] not in WILDCARDS}
    if len(by_namespace) > 1:
        names = " and ".join(map(_name, by_namespace.values()))
        raise InputError(f"{path} has parameters for several nodes, {names}; give a file with those of one")
    return {name: value for _, values in ours for name, value in _dotted(values).items()}


def _dotted(values: dict) -> dict[str, Any]:
    """`ros2 param dump` nests a camera's settings under its name."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        is_group = isinstance(value, dict) and value
        flat |= {f"{name}.{inner}": each for inner, each in value.items()} if is_group else {name: value}
    return flat


def _parameter_sections(tree: dict, node: NodeName) -> list[tuple[NodeName, dict]]:
    found = []
    for key, branch in tree.items():
        if isinstance(branch, dict) and key == "ros__parameters":
            found.append((node, branch))
        elif isinstance(branch, dict):
            found += _parameter_sections(branch, (*node, *filter(None, str(key).split("/"))))
    return found


def _name(node: NodeName) -> str:
    return "/" + "/".join(node)
