"""Which fragments can be used, and what is wrong with the others."""

from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import numpy as np

from ff_ros.assembly.fragment import Fragment
from ff_ros.assembly.settings import AssemblySettings
from ff_ros.assembly.surface.samples import Scan
from ff_ros.errors import InputError
from ff_ros.geometry.mesh import Mesh

_FEWEST_MESH_POINTS = 1000
_ODD_SIZE = 150  # a piece this many times larger or smaller than the median one may be in some other unit
_SPECK = 1e-4  # of the median piece's size; anything larger may still be a crumb


class Intake(NamedTuple):
    usable: list[Fragment]
    scans: dict[Fragment, Scan]  # of those that were not known
    skipped: dict[str, str]  # by name, why a piece was left out
    notes: dict[str, str]  # and what is odd about one that was not


def check_size(pieces: int, points: int, settings: AssemblySettings) -> None:
    if pieces > settings.max_pieces:
        raise InputError(f"{pieces} pieces are more than max_pieces, which is {settings.max_pieces}")
    if points > settings.max_points:
        raise InputError(f"{points} points are more than max_points, which is {settings.max_points}; thin the scans")


def take_in(
    fragments: Sequence[Fragment], budget: int, seed: int, mapper: Callable = map, known: Container[Fragment] = ()
) -> Intake:
    """Meshes share twice the `budget` of samples by their areas. `mapper` is `map` or a thread pool's."""
    names = [fragment.name for fragment in fragments]
    if len(set(names)) < len(names):
        raise InputError(f"two pieces are named {max(names, key=names.count)!r}")
    intake = Intake([], {}, {}, {})
    sizes = {}
    for fragment in fragments:
        try:
            fragment.check()
            sizes[fragment] = _size(fragment)
        except InputError as error:
            intake.skipped[fragment.name] = str(error)
    areas = {fragment: _mesh_area(fragment) for fragment in _in_one_unit(sizes, intake)}
    per_area = 2 * budget / (sum(areas.values()) or 1.0)

    def scan_of(fragment: Fragment) -> Scan | InputError:
        try:
            count = max(_FEWEST_MESH_POINTS, round(per_area * areas[fragment]))
            return fragment.sample(count, np.random.default_rng(seed))
        except InputError as error:
            return error

    unknown = [fragment for fragment in areas if fragment not in known]
    for fragment, scan in zip(unknown, mapper(scan_of, unknown), strict=True):
        if isinstance(scan, InputError):
            intake.skipped[fragment.name] = str(scan)
        else:
            intake.scans[fragment] = scan
    intake.usable.extend(fragment for fragment in areas if fragment.name not in intake.skipped)
    return intake


def _size(fragment: Fragment) -> float:
    """Its extent without any wild points, or 0."""
    points = fragment.points[:: max(1, len(fragment.points) // 1000)]
    points = points[np.isfinite(points).all(1)]
    return float(np.ptp(np.quantile(points, (0.05, 0.95), axis=0), axis=0).max()) if len(points) else 0.0


def _in_one_unit(sizes: dict[Fragment, float], intake: Intake) -> list[Fragment]:
    """The fragments of a plausible size. The others are named in `intake`."""
    median = np.quantile([size for size in sizes.values() if size] or [1.0], 0.5, method="lower")
    kept = []
    for fragment, size in sizes.items():
        ratio = size / median if size else 1.0  # what has no size fails later, with a better reason
        complaint = f"it is {ratio:.2g} times the size of the median piece; is it in another unit?"
        if not _SPECK < ratio < _ODD_SIZE:
            intake.skipped[fragment.name] = complaint
            continue
        if note := complaint if ratio < 1 / _ODD_SIZE else fragment.note:
            intake.notes[fragment.name] = note
        kept.append(fragment)
    return kept


def _mesh_area(fragment: Fragment) -> float:
    if fragment.faces is None:
        return 0.0
    return float(np.nan_to_num(Mesh(fragment.points.astype(float), fragment.faces).area(), posinf=0))
