"""Fragments from files and clouds."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ff_ros.assembly import AssemblySettings, Fragment
from ff_ros.assembly.intake import check_size
from ff_ros.errors import InputError
from ff_ros.io.files.frames import in_counting_order
from ff_ros.io.files.shapes import MAYBE_SUFFIXES, SUFFIXES, ShapeFile, read_shape, read_shapes
from ff_ros.io.files.shells import is_whole, shells_apart
from ff_ros.io.files.text_clouds import holds_rows
from ff_ros.io.ros.clouds import colors_of, columns_of, normals_of
from ff_ros.limits import FARTHEST_M

# Materials, textures and notes lie beside scans. Any other file is named if it cannot be read.
_COMPANIONS = {".mtl", ".bin", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".json", ".md", ".pdf", ".ini", ".db"}


def piece_files(folder: Path) -> list[Path]:
    return [
        path
        for path in _visible_files(folder)
        if path.suffix.lower() in SUFFIXES or (path.suffix.lower() in MAYBE_SUFFIXES and holds_rows(path))
    ]


def _visible_files(folder: Path) -> list[Path]:
    return in_counting_order([path for path in folder.iterdir() if not (path.name.startswith(".") or path.is_dir())])


def read_fragment(path: Path) -> Fragment:
    """All that the file holds, as one piece."""
    return _fragment(path.name, read_shape(path))


def read_fragments(folder: Path, settings: AssemblySettings | None = None) -> tuple[list[Fragment], dict[str, str]]:
    """The folder's pieces, and why the others could not be read."""
    settings = settings or AssemblySettings()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    count = len(piece_files(folder))
    if not count:
        raise InputError(f"{folder} holds no {', '.join(SUFFIXES)} file")
    fragments: list[Fragment] = []
    unreadable = {}
    for path in _visible_files(folder):
        check_size(max(count, len(fragments)), sum(len(fragment.points) for fragment in fragments), settings)
        if path.suffix.lower() not in _COMPANIONS:
            try:
                fragments += _pieces_in(path)
            except InputError as error:
                unreadable[path.name] = str(error)
    fragments = _with_trays_parted(fragments)
    check_size(len(fragments), sum(len(fragment.points) for fragment in fragments), settings)
    return fragments, unreadable


def _pieces_in(path: Path) -> list[Fragment]:
    """Each object of a file is a piece, named `file:object`, unless the objects are only patches of one surface."""
    shapes = read_shapes(path)
    if len(shapes) > 1 and not all(map(is_whole, shapes.values())) and is_whole(whole := read_shape(path)):
        shapes = {"": whole}
    return [_fragment(f"{path.name}:{name}" if len(shapes) > 1 else path.name, shape) for name, shape in shapes.items()]


def _with_trays_parted(scans: list[Fragment]) -> list[Fragment]:
    """Where most scans hold closed shells that stand apart, each shell is a piece, named `file:1` and so on.

    Where only a few do, those may be pieces in several parts, as simulated fractures have.
    """
    shells = {scan: shells_apart(ShapeFile(scan.points, scan.faces, scan.normals, scan.colors)) for scan in scans}
    are_trays = 2 * sum(len(parts) > 1 for parts in shells.values()) > len(scans)
    pieces = []
    for scan, parts in shells.items():
        if len(parts) == 1:
            pieces.append(scan)
        elif are_trays:
            pieces += [_fragment(f"{scan.name}:{number}", part) for number, part in enumerate(parts, 1)]
        else:
            note = f"it holds {len(parts)} shells that stand apart; if they are not one piece, save each by itself"
            pieces.append(replace(scan, note=note))
    return pieces


def _fragment(name: str, shape: ShapeFile) -> Fragment:
    return Fragment(name, shape.points, shape.normals, shape.faces, shape.colors)


def fragments_of_cloud(table: np.ndarray, settings: AssemblySettings) -> list[Fragment]:
    """A decoded PointCloud2, split by its `instance` field. Fragments are named by id, and come in that order."""
    table, fields = table.ravel(), set(table.dtype.names or ())
    if "instance" not in fields:
        raise InputError(f"the cloud needs an instance field, but has only {', '.join(table.dtype.names or ())}")
    table = table[(np.abs(columns_of(table, "xyz")) < FARTHEST_M).all(1) & np.isfinite(table["instance"])]
    ids, counts = np.unique(table["instance"], return_counts=True)
    if not len(ids):
        raise InputError("the cloud has no finite point")
    if (ids != np.round(ids)).any():
        raise InputError("the cloud's instance field holds values that are not whole numbers")
    if not 0 <= ids[0] <= ids[-1] < 2**32:
        raise InputError(f"instance ids must be from 0 to 2^32 - 1, not {ids[0]} to {ids[-1]}")
    check_size(len(ids), len(table), settings)
    parts = np.split(table[np.argsort(table["instance"], kind="stable")], np.cumsum(counts)[:-1])
    return [
        Fragment(
            name=str(int(key)),
            points=columns_of(part, "xyz").astype(float),
            normals=normals_of(part),
            colors=colors_of(part),
            measured=part["measured"] != 0 if "measured" in fields else None,
        )
        for key, part in zip(ids, parts, strict=True)
    ]
