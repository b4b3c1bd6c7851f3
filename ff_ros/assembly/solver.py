"""From fragments to an assembly."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from ff_ros.assembly import models
from ff_ros.assembly.denoiser.proposer import DiffusionProposer
from ff_ros.assembly.fit.bodies import Pieces
from ff_ros.assembly.fit.wear import poses_with_gaps
from ff_ros.assembly.fragment import Fragment
from ff_ros.assembly.intake import check_size, take_in
from ff_ros.assembly.merge.agglomeration import Agglomeration, Proposer
from ff_ros.assembly.merge.leftovers import guess_poses
from ff_ros.assembly.merge.pins import apply_pins, check_hints
from ff_ros.assembly.merge.report import Frames, Solution, joins_of, placements_of
from ff_ros.assembly.result import Assembly, Pin
from ff_ros.assembly.search.copies import find_copies
from ff_ros.assembly.search.matching import GeometricProposer
from ff_ros.assembly.settings import AssemblySettings
from ff_ros.assembly.surface.samples import Estimators, prepare_surfaces
from ff_ros.errors import InputError
from ff_ros.geometry.conversions import arrays_of_open3d, is_open3d
from ff_ros.runtime.hardware import choose_device
from ff_ros.runtime.threads import single_threaded_blas

_PIECES_PER_BUDGET = 20


class Assembler:
    """Holds the networks, so that many puzzles can be solved for one load."""

    def __init__(self, settings: AssemblySettings | None = None) -> None:
        self.settings = settings = settings or AssemblySettings()
        self.device = choose_device(settings.device)
        self.verifier = models.read_verifier(Path(settings.verifier or models.SHIPPED_VERIFIER)).to(self.device)
        self.denoiser = models.read_denoiser(Path(settings.denoiser or models.SHIPPED_DENOISER)).to(self.device)
        normals = models.read_normals(Path(settings.normals or models.SHIPPED_NORMALS)).to(self.device)
        breaks = models.read_breaks(Path(settings.breaks or models.SHIPPED_BREAKS)).to(self.device)
        self.estimators = Estimators(normals.estimate, breaks.estimate)

    def __call__(
        self,
        fragments: Sequence[Fragment],
        pins: Iterable[Pin] = (),
        forbidden: Iterable[tuple[str, str]] = (),
        skipped: Mapping[str, str] | None = None,
    ) -> Assembly:
        """A fragment may also be an Open3D cloud or mesh, which is named by its place in the list.

        `skipped` names pieces that the caller could not read, so that the answer lists them too.
        """
        fragments = [
            Fragment(str(number), *arrays_of_open3d(each)) if is_open3d(each) else each
            for number, each in enumerate(fragments)
        ]
        check_size(len(fragments), sum(len(fragment.points) for fragment in fragments), self.settings)
        threads = self.settings.threads or len(os.sched_getaffinity(0))
        with ThreadPoolExecutor(threads) as pool, single_threaded_blas():
            each = pool.map if threads > 1 else map
            return self._assemble(fragments, list(pins), list(forbidden), dict(skipped or {}), each)

    def _assemble(
        self,
        fragments: Sequence[Fragment],
        pins: list[Pin],
        forbidden: list[tuple[str, str]],
        skipped: dict[str, str],
        each: Callable,
    ) -> Assembly:
        began = time.perf_counter()
        seed = self.settings.seed
        budget = round(self.settings.samples * max(1, len(fragments) / _PIECES_PER_BUDGET))
        scans, unusable, notes = take_in(fragments, budget, seed, each)
        skipped |= unusable
        if not scans:
            reasons = "".join(f"; {name}: {reason}" for name, reason in list(skipped.items())[:5])
            raise InputError(f"there is no usable piece{reasons}")
        names = [fragment.name for fragment in scans]
        check_hints(scans, pins, forbidden)

        surfaces, piece_from_input, unit_length = prepare_surfaces(list(scans.values()), budget, self.estimators, each)
        frames = Frames(names, piece_from_input, unit_length)
        places = [frames.cloud(surfaces, piece)[:, :3] for piece in range(len(names))]
        pieces = Pieces(surfaces, seed, each, list(each(Fragment.colors_at, scans, places)))
        pinned = {names.index(name) for pin in pins if not pin.rejected for name in (pin.source, pin.target)}
        copies = find_copies(pieces, pinned, each)
        for copy, original in copies.items():
            notes[names[copy]] = f"it is a copy of {names[original]}, so it was not matched"

        apart = {frozenset(map(names.index, pair)) for pair in forbidden}
        puzzle = Agglomeration(pieces, self.verifier.judge, each, apart, set_aside=copies)
        apply_pins(puzzle, pins, frames, seed)
        solution = self._solve(puzzle, each)

        placements = placements_of(list(scans), frames, solution)
        joins, guesses = joins_of(frames, solution, each)
        rejected = tuple(pin for pin in pins if pin.rejected)
        return Assembly(placements, joins, guesses, skipped, unit_length, time.perf_counter() - began, notes, rejected)

    def _solve(self, puzzle: Agglomeration, each: Callable) -> Solution:
        settings = self.settings
        geometry = GeometricProposer(settings.effort, settings.seed, each)
        diffusion = DiffusionProposer(self.denoiser, settings.effort, settings.seed, each)
        proposers: dict[str, list[Proposer]] = {"denoiser": [diffusion], "both": [geometry, diffusion]}
        puzzle.run(proposers.get(settings.proposals, [geometry]), settings.rounds, settings.min_confidence)

        groups = puzzle.bodies + [puzzle.body_of[piece] for piece in puzzle.set_aside]
        sure = list(puzzle.links)
        guesser = None if settings.proposals == "geometry" else diffusion
        poses = guess_poses(puzzle, guesser, by_contact=settings.proposals != "denoiser")
        pinned = {link.source for link in sure if link.pinned}
        for body in groups:
            if pinned.isdisjoint(body.members.tolist()):
                frame = poses[body.members[0]] @ np.linalg.inv(body.poses[0])
                poses[body.members] = frame @ poses_with_gaps(body, each)
        return Solution(puzzle, groups, sure, poses)


def assemble(
    fragments: Sequence[Fragment],
    settings: AssemblySettings | None = None,
    pins: Iterable[Pin] = (),
    forbidden: Iterable[tuple[str, str]] = (),
) -> Assembly:
    """Put the fragments together, as far as the joins are sure."""
    return Assembler(settings)(fragments, pins, forbidden)
