"""A crate's earlier work on disk. It only saves time, so a file that cannot be used is passed over."""

import json
import zlib
from dataclasses import astuple
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ff_ros.assembly.merge.agglomeration import BodyLink
from ff_ros.assembly.merge.candidates import Candidate
from ff_ros.assembly.surface.grid import NearestGrid
from ff_ros.assembly.surface.samples import Prepared, Sampling
from ff_ros.assembly.work import Work

WORK_FILE = "work.safetensors"
_ARRAYS = ("samples", "neighbours", "skins", "faces", "piece_from_input")


def write_work(path: Path, work: Work) -> None:
    arrays = {"poses": work.poses, "tried": np.array([candidate.target_from_source for candidate in work.tried])}
    for index, piece in enumerate(work.pieces):
        arrays |= {f"{index}.{name}": getattr(piece, name) for name in _ARRAYS}
        arrays |= {f"{index}.cells": piece.grid.cells, f"{index}.corner": piece.grid.corner}
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    about = {
        "recipe": work.recipe,
        "sampling": work.sampling,
        "keys": work.keys,
        "hints": work.hints,
        "groups": work.groups,
        "pieces": [(piece.spacing, piece.grid.cell_size, piece.is_sheet) for piece in work.pieces],
        "links": [astuple(link) for link in work.links],
        "tried": [
            (candidate.source, candidate.target, candidate.score, candidate.log_odds) for candidate in work.tried
        ],
    }
    text = json.dumps(about)
    path.write_bytes(save(arrays, {"ff_ros": text, "checksum": _checksum(text, arrays)}))


def read_work(path: Path) -> Work | None:
    try:
        with safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        # Compiled loops follow the indices in these arrays unchecked.
        if metadata["checksum"] != _checksum(metadata["ff_ros"], arrays):
            return None
        about = json.loads(metadata["ff_ros"])
        pieces = []
        for index, (spacing, cell_size, is_sheet) in enumerate(about["pieces"]):
            grid = NearestGrid(arrays[f"{index}.cells"], arrays[f"{index}.corner"], cell_size)
            own = {name: arrays[f"{index}.{name}"] for name in _ARRAYS}
            pieces.append(Prepared(spacing=spacing, grid=grid, is_sheet=is_sheet, **own))
        links = [BodyLink(*link) for link in about["links"]]
        tried = [
            Candidate(a, b, pose, *figures)
            for (a, b, *figures), pose in zip(about["tried"], arrays["tried"], strict=True)
        ]
        sampling, poses = Sampling(*about["sampling"]), arrays["poses"]
        return Work(
            about["recipe"], sampling, about["keys"], about["hints"], pieces, about["groups"], poses, links, tried
        )
    except (OSError, SafetensorError, KeyError, TypeError, ValueError):
        return None


def _checksum(text: str, arrays: dict[str, np.ndarray]) -> str:
    checksum = zlib.crc32(text.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return str(checksum)
