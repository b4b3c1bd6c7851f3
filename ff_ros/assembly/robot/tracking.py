"""Following pieces from cloud to cloud. Shape tells which is which; ids only say where to look first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ff_ros.assembly.fragment import Fragment
from ff_ros.assembly.robot.shape import PieceShape, ShapeFit
from ff_ros.geometry.transforms import apply, rigid

# These are fractions of a piece's measured area, or of a view's.
_CLEAR = 0.9  # a fit so good needs no search for a better one
_SAME = 0.7
_OVERLAP = 0.2  # of two views of different sides, which must also fit in one pose only
_AT_ITS_PLACE = 0.25  # of a piece must show within another's cloud
_NEW_SURFACE = 0.15
_GLIMPSE = 0.5  # a smaller view that cannot be placed is no reason to give a piece up
_LEAD = 1.3  # of the one pose over any other


@dataclass(eq=False)
class Piece:
    shape: PieceShape  # in its own frame, which is at the centroid of its first view
    pose: np.ndarray  # the input's frame from its own
    seen_as: str | None  # the id of the cloud that holds it; None while it is out of sight
    last_id: str
    goal: np.ndarray  # the same, once it is in place
    is_new: bool = True  # it has not been through the solver
    view: PieceShape | None = None  # the latest one that it had to itself

    @classmethod
    def first_seen(cls, name: str, view: Fragment) -> "Piece":
        pose = rigid(np.eye(3), view.points.mean(0))
        return cls(PieceShape(moved(replace(view, name=name), np.linalg.inv(pose))), pose, view.name, view.name, pose)

    @property
    def is_due(self) -> bool:
        """Whether its goal is elsewhere."""
        return self.shape.misfit(self.pose, self.goal) > self.shape.spacing

    def take_in_view(self) -> None:
        """Its latest view becomes its shape, with whatever was measured before and does not show in that."""
        if self.view is None:
            return
        old, new = self.shape.fragment, moved(self.view.fragment, np.linalg.inv(self.pose))
        if old.normals is None or new.normals is None:
            old, new = _with_normals(self.shape), _with_normals(PieceShape(new))
        is_missing = _measured(old) & ~PieceShape(new).lies_under(_rows(old), np.eye(4))[1]
        if is_missing.sum() > _NEW_SURFACE * _measured(old).sum():
            is_kept = _measured(new) | ~self.shape.lies_under(_rows(new), np.eye(4))[1]
            new = _union(old, is_missing, new, is_kept)
        self.shape, self.view = PieceShape(replace(new, name=old.name)), None


class Tracker:
    def __init__(self) -> None:
        self.pieces: dict[str, Piece] = {}  # by the id under which each was first seen

    def update(self, fragments: Sequence[Fragment]) -> bool:
        """Whether it has learned of a new piece, or of new surface."""
        views = {fragment.name: PieceShape(fragment) for fragment in fragments}
        usable = {name: view for name, view in views.items() if view.is_usable}
        specks = {
            name for name, piece in self.pieces.items() if not piece.shape.is_usable and name in views.keys() - usable
        }
        self.pieces = {name: piece for name, piece in self.pieces.items() if piece.shape.is_usable or name in specks}
        fits = self._locate(usable)

        is_learned = False
        for piece, fit in fits.items():
            if (
                sum(other.seen_as == piece.seen_as for other in fits) == 1
                and piece.view
                and fit.confirmed < 1 - _NEW_SURFACE
            ):
                before = piece.shape.measured_area
                piece.take_in_view()
                is_learned |= piece.shape.measured_area > (1 + _NEW_SURFACE / 2) * before
        strangers = [view.fragment for view in usable.values() if self._is_stranger(view)]
        if len(strangers) > 1 and not fits:  # another puzzle
            self.pieces, strangers = {}, [view.fragment for view in usable.values()]
        for fragment in strangers + [view.fragment for name, view in views.items() if name not in usable]:
            is_taken = self.pieces.get(fragment.name) in fits
            name = str(max(map(int, [*self.pieces, *views])) + 1) if is_taken else fragment.name
            is_learned |= name not in specks
            self.pieces[name] = Piece.first_seen(name, fragment)
        return is_learned

    def forget_hidden(self) -> None:
        self.pieces = {name: piece for name, piece in self.pieces.items() if piece.seen_as is not None}

    def _locate(self, views: dict[str, PieceShape]) -> dict[Piece, ShapeFit]:
        """Each piece is sought under its last id; then at its place, within any cloud; then in the clouds left over."""
        pieces = [piece for piece in self.pieces.values() if piece.shape.is_usable]
        fits: dict[Piece, ShapeFit] = {}

        def note(piece: Piece, name: str, fit: ShapeFit | None) -> None:
            if fit:
                fits[piece], piece.pose, piece.seen_as, piece.last_id = fit, fit.pose, name, name

        for piece in pieces:
            piece.seen_as = piece.view = None
        for piece in pieces:
            if piece.last_id in views and all(other.seen_as != piece.last_id for other in fits):
                note(piece, piece.last_id, _found(piece, views[piece.last_id]))
        for name, view in views.items():
            for piece in pieces:
                if piece not in fits and (is_free := self._unexplained(view)).mean() > _NEW_SURFACE / 3:
                    note(piece, name, _found_in_place(piece, view, is_free))
        for name, view in views.items():
            if all(piece.seen_as != name for piece in fits):
                found = {piece: fit for piece in pieces if piece not in fits if (fit := _found(piece, view, True))}
                if found:
                    piece = max(found, key=lambda piece: found[piece].confirmed)
                    note(piece, name, found[piece])
        for piece in fits:
            if sum(other.seen_as == piece.seen_as for other in fits) == 1:
                piece.view = views[piece.last_id]
        return fits

    def _unexplained(self, view: PieceShape) -> np.ndarray:
        """Flags for its probes that lie on no piece in sight."""
        is_free = np.ones(len(view.probes), bool)
        for piece in self.pieces.values():
            if piece.seen_as is not None and piece.shape.is_usable:
                is_free &= ~piece.shape.lies_under(view.probes, piece.pose)[0]
        return is_free

    def _is_stranger(self, view: PieceShape) -> bool:
        name = view.fragment.name
        if any(piece.seen_as == name and piece.shape.is_usable for piece in self.pieces.values()):
            return False
        known = [piece for piece in self.pieces.values() if piece.last_id == name and piece.shape.is_usable]
        is_glimpse = any(view.measured_area < _GLIMPSE * piece.shape.measured_area for piece in known)
        # A piece that was turned on its way to its goal may show only a side that has not been seen.
        is_arrival = any(
            _near(piece.shape, view.probes[:, :3], piece.goal) > _SAME * len(view.probes)
            for piece in self.pieces.values()
            if piece.seen_as is None and piece.shape.is_usable and piece.is_due
        )
        return not (is_glimpse or is_arrival) and self._unexplained(view).mean() > 1 - _SAME


def _found(piece: Piece, view: PieceShape, is_other_id: bool = False) -> ShapeFit | None:
    """Its pose in a view that should be mostly of it. Under another id, both must be much the same surface."""
    shape = piece.shape
    if (pose := shape.copied_pose(view)) is not None:
        return ShapeFit(pose, 1.0, 1.0, 1.0)
    carried = rigid(
        piece.pose[:3, :3], piece.pose[:3, 3] + view.points.mean(0) - apply(piece.pose, shape.points.mean(0))
    )
    fits = []
    for start in (piece.pose, carried, piece.goal):
        fits.append(shape.fit(view, start))
        if not is_other_id and _score(fits[-1]) > _CLEAR:
            return fits[-1]
    best, *others = sorted(fits + shape.searched_fits(view), key=lambda fit: -_score(fit))
    if is_other_id:
        return best if min(best.confirmed, best.covered) > _SAME else None
    rivals = [_score(fit) for fit in others if shape.misfit(fit.pose, best.pose) > 3 * shape.spacing]
    is_unique = best.explained > _SAME and _score(best) > max(_OVERLAP, _LEAD * max(rivals, default=0))
    return best if _score(best) > _SAME or is_unique else None


def _score(fit: ShapeFit) -> float:
    """A view may show a part of a piece, or hold it together with others."""
    return max(fit.confirmed, fit.covered)


def _found_in_place(piece: Piece, view: PieceShape, is_free: np.ndarray) -> ShapeFit | None:
    """A piece that touches another, as at its goal, comes as part of that one's cloud."""
    shape = piece.shape
    for place in (piece.goal, piece.pose):
        if shape.lies_under(view.probes[is_free], place)[0].any():
            fit = shape.fit(view, place, is_free)
            is_shown = fit.explained * view.measured_area > _AT_ITS_PLACE * shape.measured_area
            is_most = fit.explained > _SAME * _near(shape, view.probes[is_free, :3], fit.pose) / len(view.probes)
            if is_shown and is_most and shape.misfit(fit.pose, place) < 4 * shape.spacing:
                return fit
    return None


def _near(shape: PieceShape, points: np.ndarray, pose: np.ndarray) -> int:
    """How many of the points are within the box round a posed shape."""
    own = apply(np.linalg.inv(pose), points)
    return int(((own > shape.points.min(0)) & (own < shape.points.max(0))).all(1).sum())


def moved(fragment: Fragment, pose: np.ndarray) -> Fragment:
    normals = None if fragment.normals is None else fragment.normals @ pose[:3, :3].T
    return replace(fragment, points=apply(pose, fragment.points), normals=normals)


def _measured(fragment: Fragment) -> np.ndarray:
    return np.ones(len(fragment.points), bool) if fragment.measured is None else fragment.measured


def _rows(fragment: Fragment) -> np.ndarray:
    assert fragment.normals is not None
    return np.hstack([fragment.points, fragment.normals])


def _with_normals(shape: PieceShape) -> Fragment:
    return Fragment(shape.fragment.name, shape.points, shape.normals, measured=shape.measured)


def _union(old: Fragment, of_old: np.ndarray, new: Fragment, of_new: np.ndarray) -> Fragment:
    def both(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
        return None if first is None or second is None else np.concatenate([first[of_old], second[of_new]])

    points = np.concatenate([old.points[of_old], new.points[of_new]])
    measured = both(_measured(old), _measured(new))
    return Fragment(old.name, points, both(old.normals, new.normals), None, both(old.colors, new.colors), measured)
