"""Settings from a file."""

from pathlib import Path
from typing import Any

from ff_ros.errors import InputError
from ff_ros.io.files.parameters import merged, read_sections


def read_settings_file(path: Path, node_name: str) -> dict[str, Any]:
    """Plain YAML, or a ROS parameter file's sections for the node of this name, in whichever namespace."""
    sections = read_sections(path.expanduser())
    ours = [(node, values) for node, values in sections if node.split("/")[-1] in ("", node_name, "*", "**")]
    if not ours:
        raise InputError(f"{path} has no parameters for the node {node_name!r}, only for {sections[0][0]}")
    by_namespace = {node.rpartition("/")[0]: node for node, _ in ours if not node.startswith("/*")}
    if len(by_namespace) > 1:
        names = " and ".join(by_namespace.values())
        raise InputError(f"{path} has parameters for several nodes, {names}; give a file with those of one")
    return merged(ours)
