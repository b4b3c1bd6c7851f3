"""Launch arguments: their descriptions, and their values as parameters. Nothing here imports `launch`."""

import difflib
import json
import subprocess
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ff_ros.io.files.parameters import applies_to, merged, read_sections

Schema = Mapping[str, Any]  # a setting's, in JSON Schema

USE_SIM_TIME = {"type": "boolean", "default": False, "description": "follow /clock"}


@cache
def settings_of(executable: str) -> dict[str, Schema]:
    """A node's settings, asked of the node itself: only its Python has the packages that declare them."""
    answer = subprocess.run([executable, "--describe"], capture_output=True, text=True, check=False)
    if answer.returncode:
        raise ValueError(f"{executable} cannot start; see docs/install.md on building it.\n{answer.stderr}")
    return json.loads(answer.stdout) | {"use_sim_time": USE_SIM_TIME}


def described(schema: Schema) -> str:
    """For `--show-args`."""
    choices = f"; one of {', '.join(schema['enum'])}" if "enum" in schema else ""
    return f"{schema['description'].replace('`', '')}{choices} (unless set elsewhere: {json.dumps(schema['default'])})"


def is_true(name: str, word: str) -> bool:
    if word.lower() not in ("true", "false", "1", "0"):
        raise ValueError(f"{name} must be true or false, not {word!r}")
    return word.lower() in ("true", "1")


def value_of(name: str, text: str, schema: Schema) -> Any:
    """What was typed after `name:=`, as the setting's type. A list is `[a, b]`, or `a,b`."""
    kind = schema["type"]
    if kind == "array":
        items = [item.strip(" '\"") for item in text.strip().removeprefix("[").removesuffix("]").split(",")]
        return [value_of(name, item, schema["items"]) for item in items if item]
    if kind == "boolean":
        return is_true(name, text)
    if "enum" in schema and text not in schema["enum"]:
        raise ValueError(f"{name} must be one of {', '.join(schema['enum'])}, not {text!r}")
    try:
        return {"string": str, "integer": int, "number": float}[kind](text)
    except ValueError:
        raise ValueError(f"{name} must be a {'whole ' * (kind == 'integer')}number, not {text!r}") from None


def values_of(given: Mapping[str, str], settings: Mapping[str, Schema]) -> dict[str, Any]:
    """The settings among the arguments. One that is left empty changes nothing."""
    return {name: value_of(name, given[name], schema) for name, schema in settings.items() if given.get(name)}


def unknown_arguments(given: Iterable[str], known: Iterable[str], only_near_misses: bool) -> list[str]:
    """A sentence for each."""
    known, sentences = list(known), []
    for name in given:
        close = difflib.get_close_matches(name, known, n=1, cutoff=0.85 if only_near_misses else 0.6)
        if name not in known and (close or not only_near_misses):
            sentences.append(f"there is no argument {name!r}" + (f"; did you mean {close[0]!r}?" if close else ""))
    return sentences


def file_parameters(name: str, node: str) -> dict[str, Any] | None:
    """What a parameter file gives the node with this full name; None if it has no section for it.

    We merge the file ourselves: ROS would let a section with the node's name win over the launch arguments.
    """
    path = Path(name).expanduser().absolute()
    if not path.is_file():  # launch would only warn, and run on defaults
        raise ValueError(f"params_file {path} does not exist")
    sections = read_sections(path)
    if not sections[0][0]:
        raise ValueError(f"params_file {path} has no ros__parameters; config/completion.yaml shows the form")
    ours = [section for section in sections if applies_to(section[0], node)]
    return merged(ours) if ours else None
