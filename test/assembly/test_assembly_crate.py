"""More pieces than can all be tried against each other."""

import json
import shutil

import numpy as np
import pytest
import torch

from ff_ros.assembly import Assembler, AssemblySettings, Fragment, Pin
from ff_ros.assembly.denoiser.break_encoder import mating_scores, mating_spectra
from ff_ros.assembly.search import matching
from ff_ros.assembly.search.shortlist import _best_mates
from ff_ros.cli.main import main
from ff_ros.io.files.shapes import write_ply
from ff_ros.io.files.work import WORK_FILE, read_work, write_work
from ff_ros.io.ros.clouds import table_of
from ff_ros.simulation.fractures.scans import broken_object

VASES, PIECES = 7, 4
SETTINGS = {"effort": 0.2, "rounds": 3}


@pytest.fixture(scope="module")
def fragments():
    puzzles = [broken_object(PIECES, 5000, seed) for seed in range(VASES)]
    return [
        Fragment(f"{vase}_{piece}.ply", points.astype("f4").astype(float), normals.astype("f4"))
        for vase, puzzle in enumerate(puzzles)
        for piece, (points, normals) in enumerate(puzzle.clouds)
    ]


@pytest.fixture(scope="module")
def stages():
    return []


@pytest.fixture(scope="module")
def assembler(stages):
    return Assembler(AssemblySettings(**SETTINGS), lambda items, stage, count: stages.append(stage) or items)


@pytest.fixture(scope="module")
def first(assembler, fragments):
    """Without the last piece."""
    return assembler(fragments[:-1])


@pytest.fixture
def matched(monkeypatch):
    """The pairs of bodies that are matched from now on."""
    pairs, propose = [], matching.propose
    monkeypatch.setattr(matching, "propose", lambda given, *rest: pairs.extend(given) or propose(given, *rest))
    return pairs


def vases_of(groups):
    return sorted("".join(name[0] for name in names) for names in groups)


def test_a_crate_comes_out_as_its_objects_and_shows_its_progress(first, stages):
    assert vases_of(first.groups) == [*(str(vase) * PIECES for vase in range(6)), "666"]
    assert not first.guesses and {"preparing pieces", "matching pairs"} <= set(stages)


def test_a_new_scan_is_all_that_is_matched(assembler, fragments, first, matched):
    again = assembler(fragments[::-1], earlier=first.work)
    assert vases_of(again.groups) == [str(vase) * PIECES for vase in range(VASES)]
    assert matched and all(0 in moving.members or 0 in fixed.members for moving, fixed in matched)


def test_earlier_work_yields_to_a_rejection_and_to_a_scan_that_is_gone(assembler, fragments, first):
    join = next(join for join in first.joins if join.source[0] == "0")
    pins = [Pin(join.source, join.target, join.target_from_source, rejected=True)]
    again = assembler([piece for piece in fragments if piece.name != "1_0.ply"], pins, earlier=first.work)
    assert again.placements[join.source].group != again.placements[join.target].group
    assert {"11", "2222", "6666"} <= set(vases_of(again.groups))


def test_work_with_other_settings_or_mostly_other_scans_does_not_serve(assembler, first):
    work = first.work
    assert work.serves(assembler._recipe, work.keys)
    assert not work.serves(Assembler(AssemblySettings(**SETTINGS, min_confidence=0.99))._recipe, work.keys)
    assert not work.serves(assembler._recipe, [*work.keys, *map(str, range(30))])


def test_the_command_reuses_its_work_file_but_no_damaged_one(tmp_path, fragments, first, matched):
    for piece in fragments[:-1]:
        write_ply(tmp_path / "crate" / piece.name, table_of({"x y z": piece.points, "nx ny nz": piece.normals}))
    words = ["assemble", str(tmp_path / "crate"), "--out", str(tmp_path / "out"), "--effort", "0.2", "--rounds", "3"]
    assert main(words) == 0
    assert len(matched) < len(fragments) ** 2 / 2 / 2
    matched.clear()
    assert main(words) == 0 and not matched
    report = json.loads((tmp_path / "out" / "crate" / "report.json").read_text())
    assert vases_of(report["groups"]) == vases_of(first.groups)

    path = shutil.copy(tmp_path / "out" / "crate" / WORK_FILE, tmp_path / WORK_FILE)
    write_work(path, read_work(path))
    path.write_bytes(path.read_bytes()[:-4] + b"oops")
    assert read_work(path) is None


def test_the_spectra_give_the_encoders_own_scores():
    moving, fixed = torch.randn(2, 20, 12, 16, generator=torch.Generator().manual_seed(0))
    mates, scores = _best_mates(np.matmul(*mating_spectra(moving, fixed)))
    expected = mating_scores(moving, fixed)
    assert mates.tolist() == expected.amax(2).argmax(1).tolist()
    np.testing.assert_allclose(scores, expected[np.arange(20), mates], atol=1e-4)
