"""What the launch files share. It imports nothing heavy: `ros2 launch` does not run on the nodes' Python."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

COMMON_ARGUMENTS = {
    "params_file": "a ROS parameter file",
    "namespace": "of the node",
    "use_sim_time": "true to follow /clock",
}


def is_true(word: str) -> bool:
    if word.lower() not in ("true", "false", "1", "0"):
        raise ValueError(f"expected true or false, not {word!r}")
    return word.lower() in ("true", "1")


def camera_preset(share: Path, name: str) -> dict[str, Any]:
    presets = {path.stem: path for path in sorted((share / "config" / "cameras").glob("*.yaml"))}
    if name and name not in presets:
        raise ValueError(f"there is no camera preset {name!r}; choose from {', '.join(presets)}")
    return {"topics": {}, "parameters": {}, "frame": ""} | (yaml.safe_load(presets[name].read_bytes()) if name else {})


def parameter_layers(given: Mapping[str, str], defaults: Mapping[str, Any], texts: tuple[str, ...]) -> list[Any]:
    """Later layers win: `defaults`, the parameter file, then those of the arguments `texts` that are not empty."""
    layers: list[Any] = [dict(defaults)]
    if given["params_file"]:
        path = Path(given["params_file"]).expanduser().absolute()
        if not path.is_file():  # launch would only warn, and run on defaults
            raise ValueError(f"params_file {path} does not exist")
        layers.append(str(path))
    arguments: dict[str, Any] = {name: given[name] for name in texts if given[name]}
    if given["use_sim_time"]:
        arguments["use_sim_time"] = is_true(given["use_sim_time"])
    return [layer for layer in (*layers, arguments) if layer]
