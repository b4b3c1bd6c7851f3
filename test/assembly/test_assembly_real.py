import numpy as np
import pytest

from ff_ros.assembly import assemble
from ff_ros.evaluation.assembly import fragments_of, score_assembly
from ff_ros.simulation.fractures.scans import scatter
from ff_ros.training.assembly.folders import FractureFolders


@pytest.mark.parametrize("name", ["scans/brick", "pots/Pot3_16_seed_0", "breaking_bad/1695"])
def test_fractures_from_elsewhere_are_mended(shared_data, name):
    rng = np.random.default_rng(0)
    puzzle = scatter([FractureFolders(shared_data / "fractures" / name)(rng, 20, 60_000)[0]], True, rng)
    score = score_assembly(puzzle, assemble(fragments_of(puzzle)))
    assert score.strict >= 0.8 and score.right_joins == score.claimed_joins


def test_a_chipped_statue_gets_the_same_verdicts_however_it_is_sampled_and_turned(shared_data, assembler):
    source = FractureFolders(shared_data / "fractures" / "scans" / "venus")
    for rng in map(np.random.default_rng, range(4)):
        pieces = [piece[rng.random(len(piece)) < 0.9] for piece in source(rng, 20, 60_000)[0]]
        puzzle = scatter([pieces], True, rng)
        score = score_assembly(puzzle, assembler(fragments_of(puzzle)))
        assert score.right_joins == score.claimed_joins == 6
