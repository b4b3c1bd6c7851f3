"""A folder of the user's meshes, as shapes for the simulator."""

import sys
from pathlib import Path

from ff_ros.errors import InputError
from ff_ros.io.files.shapes import SUFFIXES, read_mesh
from ff_ros.simulation.layouts import Meshes
from ff_ros.simulation.objects.meshes import FURNITURE_M, MeshSource, length_of


def mesh_lengths(folder: Path) -> dict[Path, float]:
    """Each usable mesh's length in metres. All are read now, so that a bad file is named before training starts."""
    lengths = {}
    for path in sorted(file for file in folder.expanduser().rglob("*") if file.suffix.lower() in SUFFIXES):
        try:
            lengths[path] = length_of(read_mesh(path))
        except InputError as error:
            print(f"left out: {error}", file=sys.stderr)
    if not lengths:
        raise InputError(f"{folder} holds no usable PLY, OBJ or STL mesh")
    return lengths


def meshes_in(folder: Path | None) -> Meshes:
    """To be varied, and mixed with the procedural shapes: the small ones on tables, and the large ones in rooms."""
    lengths = mesh_lengths(folder) if folder else {}
    things = [path for path, length in lengths.items() if length <= FURNITURE_M]
    furniture = [path for path, length in lengths.items() if length > FURNITURE_M]
    return Meshes(*(MeshSource(paths, read_mesh, vary=True) if paths else None for paths in (things, furniture)))
