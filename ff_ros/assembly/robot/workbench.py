"""Pieces before a robot. Joins are kept in the pieces' own frames, so goals follow them with no new solve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ff_ros.assembly.fragment import Fragment
from ff_ros.assembly.plan import Step, plan_group
from ff_ros.assembly.result import Assembly, Pin
from ff_ros.assembly.robot.site import ON_TABLE_M, UP, level_table, lowest, set_down, steadiest_up
from ff_ros.assembly.robot.tracking import Piece, Tracker
from ff_ros.assembly.settings import AssemblyNodeSettings
from ff_ros.assembly.solver import Assembler
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.transforms import apply

IN_PLACE_M = 0.005  # the mean distance of a piece's points from their goals
_SETTLED = 8  # clouds without new surface, over which a camera's noise has averaged out
_TILTED = 0.995  # the cosine of a tilt of a group that calls for new approaches
_UNSEEN = 0.2  # of a loose piece's surface


class Status(NamedTuple):
    """The state of the work, in the input's frame."""

    assembly: Assembly  # of the pieces in their own frames
    pieces: dict[str, Piece]  # in order of id
    steps: list[Step]
    done: set[str]
    table: Plane | None
    is_solved_anew: bool

    @property
    def unseen(self) -> list[str]:
        """The pieces that are joined to nothing, and have a side that was not seen."""
        loose = [names[0] for names in self.assembly.groups if len(names) == 1]
        return [name for name in loose if self.pieces[name].shape.measured.mean() < 1 - _UNSEEN]


@dataclass(eq=False)
class _Build:
    """One group's plan. Its first piece is the base."""

    steps: list[Step]  # in the assembly's frame
    up: np.ndarray | None  # likewise
    site: np.ndarray | None  # the input's frame from the assembly's, until the base has been moved there


class Workbench:
    def __init__(self, assembler: Assembler) -> None:
        self.assembler = assembler
        self.tracker = Tracker()
        self._assembly: Assembly | None = None
        self._builds: dict[frozenset[str], _Build] = {}
        self._table: Plane | None = None
        self._hints: tuple = ()
        self._wishes: tuple = ()
        self._done: set[str] = set()
        self._since_learned = 0

    def update(self, fragments: Sequence[Fragment], settings: AssemblyNodeSettings, afresh: bool = False) -> Status:
        """Fragments are named by whole numbers. `afresh` forgets the pieces that are out of sight, and solves again."""
        is_learned = self.tracker.update(fragments)
        self._since_learned = 0 if is_learned else self._since_learned + 1
        if afresh:
            self.tracker.forget_hidden()
        pieces, hints = self.tracker.pieces, (settings.pin, settings.forbid)
        known = self._assembly
        if known and pieces.keys() == known.placements.keys() | known.skipped.keys() and hints == self._hints:
            # New surface can only matter while there is something left to join.
            is_due = afresh or (len(known.groups) > 1 and (is_learned or self._is_sharper()))
            is_due |= any(piece.is_new for piece in pieces.values())
        else:
            is_due = True
        if is_due:
            self._solve(hints)
        assert self._assembly is not None
        if is_due or self._wishes != (settings.table, settings.build_at, settings.build_up):
            self._lay_out(settings)

        steps = []
        for piece in pieces.values():
            piece.goal = piece.pose
        for group, names in enumerate(self._assembly.groups):
            steps += self._follow(self._assembly, names, settings if group == 0 else None)
        ordered = dict(sorted(pieces.items(), key=lambda entry: int(entry[0])))
        return Status(self._assembly, ordered, steps, set(self._done), self._table, is_due)

    def _is_sharper(self) -> bool:
        """Whether the views have settled, and are no longer those that were solved."""
        return self._since_learned == _SETTLED and any(
            piece.view and piece.shape.copied_pose(piece.view) is None for piece in self.tracker.pieces.values()
        )

    def _solve(self, hints: tuple) -> None:
        """What has been built stays as it is, unless the user has changed the hints."""
        pieces = self.tracker.pieces
        pinned, forbidden = ([[str(int(word)) for word in pair.split()] for pair in pairs] for pairs in hints)
        pins = [Pin(source, target) for source, target in pinned]
        built = {name for name in self._done & pieces.keys() if not pieces[name].is_new}
        if self._assembly and hints == self._hints:
            joins = [join for join in self._assembly.joins if {join.source, join.target} <= built]
            pins += [Pin(join.source, join.target, join.target_from_source) for join in joins]
        for piece in pieces.values():
            piece.take_in_view()
        self._assembly = None  # if this fails, the next cloud tries again
        fragments = [piece.shape.fragment for piece in pieces.values()]
        self._assembly = self.assembler(fragments, pins, [(source, target) for source, target in forbidden])
        self._hints, self._done = hints, built
        for piece in pieces.values():
            piece.is_new = False

    def _lay_out(self, settings: AssemblyNodeSettings) -> None:
        wishes = settings.table, settings.build_at, settings.build_up
        clouds = [
            apply(piece.pose, piece.shape.points)
            for piece in self.tracker.pieces.values()
            if piece.shape.is_usable and (settings.build_up or not piece.shape.measured.all())
        ]
        if settings.table:
            *normal, offset = settings.table if len(settings.table) > 1 else (*UP, *settings.table)
            self._table = Plane(np.divide(normal, np.linalg.norm(normal)), offset / float(np.linalg.norm(normal)))
        else:
            self._table = level_table(clouds) or (Plane(UP, settings.build_at[2]) if settings.build_at else None)
        if wishes != self._wishes:
            self._done = set()
        self._wishes, self._builds = wishes, {}

    def _follow(self, assembly: Assembly, names: list[str], wishes: AssemblyNodeSettings | None) -> list[Step]:
        """Set a group's goals, note which of them are reached, and return its steps in the input's frame."""
        if len(names) == 1:
            self._done.discard(names[0])
            return [Step(names[0], None, True)]
        pieces, key = self.tracker.pieces, frozenset(names)
        build = self._builds.get(key) or self._planned(assembly, names, wishes)
        pose = self._pose_of(assembly, build)
        if self._table and build.site is None and not self._suits(assembly, names, build, pose):
            build = self._planned(
                assembly, [build.steps[0].name, *(name for name in names if name != build.steps[0].name)], None
            )
            pose = self._pose_of(assembly, build)
        self._builds[key] = build

        for name in names:
            piece = pieces[name]
            piece.goal = pose @ assembly.placements[name].pose
            if piece.seen_as is None and name in self._done:
                piece.pose = piece.goal  # it is taken to have stayed on its neighbours
            is_there = piece.shape.misfit(piece.pose, piece.goal) < IN_PLACE_M
            self._done = self._done | {name} if is_there else self._done - {name}
        return [
            step if step.approach is None else replace(step, approach=pose[:3, :3] @ step.approach)
            for step in build.steps
        ]

    def _pose_of(self, assembly: Assembly, build: _Build) -> np.ndarray:
        """The input's frame from the assembly's. Once the base has come to its site, the group follows it."""
        name = build.steps[0].name
        base, own = self.tracker.pieces[name], assembly.placements[name].pose
        if build.site is not None and base.shape.misfit(base.pose, build.site @ own) < IN_PLACE_M:
            build.site = None
        return base.pose @ np.linalg.inv(own) if build.site is None else build.site

    def _suits(self, assembly: Assembly, names: list[str], build: _Build, pose: np.ndarray) -> bool:
        assert self._table is not None and build.up is not None
        is_upright = pose[:3, :3] @ build.up @ self._table.normal > _TILTED
        return bool(is_upright and min(self._heights(assembly, names, pose)) > -ON_TABLE_M)

    def _planned(self, assembly: Assembly, names: list[str], wishes: AssemblyNodeSettings | None) -> _Build:
        """Round the first piece as it lies, unless the user wants otherwise or a goal would be inside the table."""
        table, pieces = self._table, self.tracker.pieces
        if built := [name for name in names if name in self._done]:
            names, wishes = [*built, *(name for name in names if name not in built)], None  # it has its site
        if table is None:
            return _Build(plan_group(assembly, names), None, None)
        first = pieces[names[0]]
        pose, site = first.pose @ np.linalg.inv(assembly.placements[names[0]].pose), None
        place, up = (wishes.build_at, wishes.build_up) if wishes else ((), ())
        is_sunk = min(self._heights(assembly, names, pose)) < -ON_TABLE_M
        if place or up or is_sunk:
            points = np.concatenate([self._points(assembly, name, pose) for name in names])
            upward = steadiest_up(points) if is_sunk else table.normal
            if up:  # it is given in the frame of the largest piece, which is the assembly's
                upward = pose[:3, :3] @ up
            pose = site = set_down(points, upward, np.array(place or first.pose[:3, 3]), table) @ pose
            heights = dict(zip(names, self._heights(assembly, names, pose), strict=True))
            names = sorted(names, key=lambda name: heights[name] > min(heights.values()) + ON_TABLE_M)
        own_up = pose[:3, :3].T @ table.normal
        base, *steps = plan_group(assembly, names, own_up)
        return _Build([base if site is None else replace(base, approach=-own_up), *steps], own_up, site)

    def _heights(self, assembly: Assembly, names: list[str], pose: np.ndarray) -> list[float]:
        assert self._table is not None
        return [lowest(self._points(assembly, name, pose), self._table) for name in names]

    def _points(self, assembly: Assembly, name: str, pose: np.ndarray) -> np.ndarray:
        return apply(pose @ assembly.placements[name].pose, self.tracker.pieces[name].shape.points)
