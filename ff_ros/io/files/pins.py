"""Pinned and rejected joins from a file: a saved review, a report, or a list written by hand."""

from pathlib import Path
from typing import Any

import numpy as np

from ff_ros.assembly import Pin
from ff_ros.errors import InputError
from ff_ros.io.files.frames import check_keys, read_json

_PIN_KEYS = ("source", "target", "target_from_source", "rejected", "digests")
_REPORTED_KEYS = ("confidence", "gap", "overlap", "contact", "pinned", "alternatives")  # come along with a copied join


def read_pins(path: Path) -> list[Pin]:
    """A JSON list of joins, as a report or a review gives them; or a whole report, for its joins and rejections."""
    entries = read_json(path)
    try:
        if isinstance(entries, dict):
            if "format_version" not in entries:
                check_keys(entries, ("joins", "rejected"))
            rejected = [{"rejected": True} | entry for entry in entries.get("rejected", [])]
            entries = entries["joins"] + rejected
        return [_pin(entry) for entry in entries]
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        wanted = "a report.json, or a JSON list of joins that each have a source and a target"
        raise InputError(f"{path} should be {wanted}: {error!r}") from error


def _pin(entry: dict[str, Any]) -> Pin:
    # A misspelt "rejected" would turn a ban into its opposite.
    check_keys({key: value for key, value in entry.items() if key not in _REPORTED_KEYS}, _PIN_KEYS)
    rejected = entry.get("rejected", False)
    if not isinstance(rejected, bool):
        raise InputError(f'"rejected" must be true or false, not {rejected!r}')
    pose = entry.get("target_from_source")
    pose = None if pose is None else np.array(pose, float)
    digests = None
    if "digests" in entry:
        of_source, of_target = entry["digests"]
        digests = str(of_source), str(of_target)
    return Pin(str(entry["source"]), str(entry["target"]), pose, rejected, digests)
