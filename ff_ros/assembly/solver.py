"""From fragments to an assembly."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from ff_ros.assembly import models
from ff_ros.assembly.denoiser.break_encoder import BreakEncoder
from ff_ros.assembly.denoiser.match_denoiser import MatchDenoiser
from ff_ros.assembly.denoiser.proposer import DiffusionProposer
from ff_ros.assembly.fit.bodies import MergedBody, Pieces
from ff_ros.assembly.fit.wear import poses_with_gaps
from ff_ros.assembly.fragment import Fragment
from ff_ros.assembly.intake import check_size, take_in
from ff_ros.assembly.merge.agglomeration import Agglomeration, Proposer
from ff_ros.assembly.merge.leftovers import guess_poses, worth_a_look
from ff_ros.assembly.merge.pins import apply_pins, check_hints
from ff_ros.assembly.merge.report import Frames, Solution, joins_of, placements_of
from ff_ros.assembly.progress import Progress, counted, silently
from ff_ros.assembly.result import Assembly, Pin
from ff_ros.assembly.search.copies import find_copies
from ff_ros.assembly.search.matching import GeometricProposer
from ff_ros.assembly.search.shortlist import Shortlist
from ff_ros.assembly.settings import CRATE, AssemblySettings
from ff_ros.assembly.surface.samples import Estimators, prepare_pieces, surfaces_of
from ff_ros.assembly.work import WORK_VERSION, Work, digest_of, hints_of, key_of
from ff_ros.errors import InputError
from ff_ros.geometry.conversions import arrays_of_open3d, is_open3d
from ff_ros.runtime.hardware import choose_device
from ff_ros.runtime.threads import single_threaded_blas

_PIECES_PER_BUDGET = 20
_SHEET_NOTE = "it is a single sheet with no thickness, so it has no break to match; scan its edges and its back too"


class Assembler:
    """Holds the networks, so that many puzzles can be solved for one load. `progress` wraps long loops, like tqdm."""

    def __init__(self, settings: AssemblySettings | None = None, progress: Progress = silently) -> None:
        self.settings = settings = settings or AssemblySettings()
        self.progress = progress
        self.device = choose_device(settings.device)
        paths = [
            Path(settings.verifier or models.SHIPPED_VERIFIER),
            Path(settings.denoiser or models.SHIPPED_DENOISER),
            Path(settings.normals or models.SHIPPED_NORMALS),
            Path(settings.breaks or models.SHIPPED_BREAKS),
        ]
        self.verifier = models.read_verifier(paths[0]).to(self.device)
        self.denoiser = models.read_denoiser(paths[1]).to(self.device)
        normals, breaks = models.read_normals(paths[2]).to(self.device), models.read_breaks(paths[3]).to(self.device)
        self.estimators = Estimators(normals.estimate, breaks.estimate)
        chosen = settings.model_dump(include={"proposals", "min_confidence", "effort", "rounds", "samples", "seed"})
        self._recipe = digest_of([WORK_VERSION, chosen, *(np.fromfile(path, np.uint8) for path in paths)])

    def __call__(
        self,
        fragments: Sequence[Fragment],
        pins: Iterable[Pin] = (),
        forbidden: Iterable[tuple[str, str]] = (),
        skipped: Mapping[str, str] | None = None,
        earlier: Work | None = None,
    ) -> Assembly:
        """A fragment may also be an Open3D cloud or mesh, which is named by its place in the list.

        `skipped` names pieces that the caller could not read, so that the answer lists them too. `earlier` is the
        `work` of an assembly of most of the same pieces.
        """
        fragments = [
            Fragment(str(number), *arrays_of_open3d(fragment)) if is_open3d(fragment) else fragment
            for number, fragment in enumerate(fragments)
        ]
        check_size(len(fragments), sum(len(fragment.points) for fragment in fragments), self.settings)
        threads = self.settings.threads or len(os.sched_getaffinity(0))
        with ThreadPoolExecutor(threads) as pool, single_threaded_blas():
            mapper = pool.map if threads > 1 else map
            return self._assemble(fragments, list(pins), list(forbidden), dict(skipped or {}), earlier, mapper)

    def _assemble(
        self,
        fragments: Sequence[Fragment],
        pins: list[Pin],
        forbidden: list[tuple[str, str]],
        skipped: dict[str, str],
        earlier: Work | None,
        mapper: Callable,
    ) -> Assembly:
        began = time.perf_counter()
        seed = self.settings.seed
        keys = {fragment: key_of(fragment) for fragment in fragments}
        if earlier and not (len(keys) > CRATE and earlier.serves(self._recipe, keys.values())):
            earlier = None
        known = earlier.prepared(keys) if earlier else {}
        budget = round(self.settings.samples * max(1, len(fragments) / _PIECES_PER_BUDGET))
        usable, scans, unusable, notes = take_in(fragments, budget, seed, mapper, known)
        skipped |= unusable
        if not usable:
            reasons = "".join(f"; {name}: {reason}" for name, reason in list(skipped.items())[:5])
            raise InputError(f"there is no usable piece{reasons}")
        check_hints(usable, pins, forbidden)

        preparing = counted(mapper, self.progress, "preparing pieces")
        fresh, sampling = prepare_pieces(
            list(scans.values()), earlier.sampling if earlier else budget, self.estimators, preparing
        )
        known |= zip(scans, fresh, strict=True)
        prepared, names = [known[fragment] for fragment in usable], [fragment.name for fragment in usable]
        frames = Frames(names, np.array([piece.piece_from_input for piece in prepared]), sampling.unit_length)
        surfaces = surfaces_of(prepared)
        places = [frames.cloud(surfaces, piece)[:, :3] for piece in range(len(names))]
        pieces = Pieces(surfaces, seed, mapper, list(mapper(Fragment.colors_at, usable, places)))
        notes |= {name: _SHEET_NOTE for name, piece in zip(names, prepared, strict=True) if piece.is_sheet}

        piece_keys, hints = [keys[fragment] for fragment in usable], hints_of(names, pins, forbidden)
        pinned = {names.index(name) for pin in pins if not pin.rejected for name in (pin.source, pin.target)}
        copies = find_copies(pieces, pinned, mapper, earlier.matched(piece_keys) if earlier else ())
        for copy, original in copies.items():
            notes[names[copy]] = f"it is a copy of {names[original]}, so it was not matched"

        apart = {frozenset(map(names.index, pair)) for pair in forbidden}
        puzzle = Agglomeration(pieces, self.verifier.judge, mapper, apart, copies, self.progress)
        settled = earlier.restore(puzzle, piece_keys, hints) if earlier else []
        apply_pins(puzzle, pins, frames, seed)
        solution = self._solve(puzzle, settled, mapper)

        work = Work.of(puzzle, self._recipe, sampling, piece_keys, hints, prepared) if pieces.count > CRATE else None
        placements = placements_of(usable, frames, solution)
        joins, guesses = joins_of(frames, solution)
        rejected, seconds = tuple(pin for pin in pins if pin.rejected), time.perf_counter() - began
        return Assembly(placements, joins, guesses, skipped, sampling.unit_length, seconds, notes, rejected, work)

    def _solve(self, puzzle: Agglomeration, settled: Sequence[MergedBody], mapper: Callable) -> Solution:
        settings, is_crate = self.settings, puzzle.pieces.count > CRATE
        shortlist = None
        if is_crate:
            describing = counted(mapper, self.progress, "shortlisting partners")
            shortlist = Shortlist(self._break_encoder(), settings.effort, settings.seed, describing, settled)
        geometry = GeometricProposer(
            settings.effort,
            settings.seed,
            counted(mapper, self.progress, "matching pairs") if is_crate else mapper,
            shortlist,
        )
        diffusion = DiffusionProposer(self.denoiser, settings.effort, settings.seed, mapper)
        proposers: dict[str, list[Proposer]] = {"denoiser": [diffusion], "both": [geometry, diffusion]}
        puzzle.run(proposers.get(settings.proposals, [geometry]), settings.rounds, settings.min_confidence)

        groups = puzzle.bodies + [puzzle.body_of[piece] for piece in puzzle.set_aside]
        sure, guesses, tried = list(puzzle.links), worth_a_look(puzzle), list(puzzle.pool.history)
        if is_crate:  # it holds many objects, so there is no whole to guess
            poses = puzzle.poses
        else:
            guesser = None if settings.proposals == "geometry" else diffusion
            poses = guess_poses(puzzle, guesser, by_contact=settings.proposals != "denoiser")
        pinned = {link.source for link in sure if link.pinned}
        for body in groups:
            if pinned.isdisjoint(body.members.tolist()):
                frame = poses[body.members[0]] @ np.linalg.inv(body.poses[0])
                poses[body.members] = frame @ poses_with_gaps(body, mapper)
        return Solution(puzzle.pieces, groups, sure, guesses, tried, poses)

    def _break_encoder(self) -> BreakEncoder:
        """The paper's denoiser has none, so the shipped one stands in."""
        denoiser = self.denoiser if isinstance(self.denoiser, MatchDenoiser) else models.read_denoiser()
        assert isinstance(denoiser, MatchDenoiser)
        return denoiser.encoder


def assemble(
    fragments: Sequence[Fragment],
    settings: AssemblySettings | None = None,
    pins: Iterable[Pin] = (),
    forbidden: Iterable[tuple[str, str]] = (),
) -> Assembly:
    """Put the fragments together, as far as the joins are sure."""
    return Assembler(settings)(fragments, pins, forbidden)
