"""The sampler and the evidence, against what they must compute."""

import math

import numpy as np
import pytest
import torch

from ff_ros.completion.evidence import Channel, batched, crops_of, evidence_of
from ff_ros.completion.grid import Grid, place_grid
from ff_ros.completion.model.diffusion import add_noise, known_bounds, sample
from ff_ros.completion.model.presets import PRESETS
from ff_ros.completion.model.spec import ModelSpec
from ff_ros.geometry.transforms import apply, shift
from ff_ros.simulation.scene import SUPPORT, Scene, Slab, floor_at, stand
from ff_ros.simulation.sequences import block
from ff_ros.simulation.tabletop import camera_of, film, orbit
from ff_ros.training.completion.examples import evidence_and_target, example_of, occupancy_of, truth_of
from ff_ros.training.replay import stacked
from ff_ros.world.observation import Observation
from ff_ros.world.views import views_of

SIDE = 32
GRID = Grid(np.eye(3), np.array([0, 0, 0.05]), np.full(3, 0.24), SIDE)
CUBE = stand(block(0.1, 0.1, 0.1), 0, 0, np.eye(3))


def noises(seed):
    generator = torch.Generator().manual_seed(seed)
    while True:
        yield torch.randn(1, SIDE, SIDE, SIDE, generator=generator)


@pytest.mark.parametrize("preset", ["cpu", "paper"])
def test_each_step_sees_what_training_would_show_at_that_level(preset):
    spec, clean, inputs = PRESETS[preset], torch.full((1, SIDE, SIDE, SIDE), 0.8), []

    def oracle(_evidence, noisy, snr):
        inputs.append((noisy, snr))
        return clean.logit()

    sample(oracle, spec, torch.zeros(1, SIDE, SIDE, SIDE, len(Channel)), 8, noises(0))
    assert [float(snr) for _, snr in inputs] == pytest.approx(spec.sampling_levels(8))
    for noisy, snr in inputs[1:]:
        trained = add_noise(clean, snr, next(noises(1)))
        assert float(noisy.mean()) == pytest.approx(float(trained.mean()), abs=0.03)
        assert float(noisy.std()) == pytest.approx(float(trained.std()), rel=0.03)


@pytest.mark.parametrize("sides", [(0.24, 0.24, 0.24), (0.24, 0.24, 0.12), (0.15, 0.3, 0.15)])
def test_the_target_falls_over_two_voxels_along_every_side_of_a_grid(sides):
    grid = Grid(np.eye(3), np.array([0, 0, 0.05]), np.array(sides), SIDE)
    target = occupancy_of(stacked([truth_of(CUBE, grid)]), SIDE)[0].numpy()
    for axis, voxel in enumerate(grid.voxels):
        line = np.moveaxis(target, axis, 0)[:, SIDE // 2, SIDE // 2]
        outside = np.abs(np.arange(SIDE) - (SIDE - 1) / 2) - 0.05 / voxel
        assert line == pytest.approx((0.5 - outside / 2).clip(0, 1), abs=0.05)


def test_a_flat_object_gets_finer_voxels_in_height_unless_its_model_knows_only_cubes():
    frame = film(Scene([stand(block(0.2, 0.16, 0.02), 0, 0, np.eye(3))]), orbit(0), camera_of(), None)
    observation = Observation(tuple(views_of(frame, frame.labels, lambda _: SUPPORT).values()), SUPPORT)
    assert place_grid(observation, PRESETS["cpu"]).sides == pytest.approx((0.3, 0.3, 0.15), rel=0.05)
    assert place_grid(observation, ModelSpec()).sides == pytest.approx((0.3, 0.3, 0.3), rel=0.05)


def test_samples_of_an_exact_denoiser_have_the_prior_s_odds():
    """Each voxel is a coin that shows 1 three times in ten, for which Bayes' rule gives the denoiser."""
    spec = PRESETS["cpu"].model_copy(update={"sample_snr": (0.05, 6.0)})

    def bayes(_evidence, noisy, snr):
        level = float(snr)
        return math.log(0.3 / 0.7) + 2 * level * noisy * math.sqrt(1 + level**2) - 2 * level**2

    drawn = sample(bayes, spec, torch.zeros(1, SIDE, SIDE, SIDE, len(Channel)), 200, noises(2))
    assert float((drawn > 0.5).float().mean()) == pytest.approx(0.3, abs=0.02)
    assert float(((drawn < 0.05) | (drawn > 0.95)).float().mean()) > 0.98


def view_from(azimuth, *slabs):
    frame = film(Scene([CUBE], [floor_at(0), *slabs]), orbit(azimuth, 0.75, 0.2), camera_of(), None)
    return views_of(frame, frame.labels, lambda _: SUPPORT)[1]


def channels_at(evidence, point):
    index = apply(np.linalg.inv(GRID.world_from_index), np.array(point)).round().astype(int)
    return {channel.name for channel in Channel if evidence[0, index[0], index[1], index[2], channel] > 0.45}


def test_each_channel_says_what_its_name_says():
    screen = Slab((0.005, 0.03, 0.3), shift(-0.2, 0.08, 0))
    evidence = evidence_of(crops_of(Observation((view_from(0, screen),), SUPPORT), GRID))
    assert channels_at(evidence, (-0.09, 0, 0.05)) == {"FREE"}
    assert channels_at(evidence, (-0.049, 0, 0.05)) == {"SURFACE", "SHADOW", "MEASURED"}
    assert channels_at(evidence, (0.02, 0, 0.05)) == {"SHADOW"}
    assert channels_at(evidence, (0, 0.1, 0.05)) == {"OCCLUDED"}
    assert channels_at(evidence, (0, -0.1, -0.03)) == {"OCCLUDED", "UNDERGROUND"}
    assert channels_at(evidence, (-0.075, -0.09, 0.004)) <= {"FREE", "OCCLUDED"}  # the table's surface is not its own
    least, most = known_bounds(evidence, PRESETS["cpu"])
    centres = apply(GRID.world_from_index, np.indices((SIDE,) * 3).reshape(3, -1).T.astype(float))
    distance = CUBE.distance(centres).reshape(1, SIDE, SIDE, SIDE)
    assert np.abs(distance[least > 0]).max() < GRID.voxel
    assert 0.4 < least.max() <= 0.5  # a measured point is on the surface, where occupancy is one half
    assert distance[most == 0].min() > -GRID.voxel / 4
    assert not most[0, :, :, 0].any()


def test_unknown_depth_frees_nothing_and_views_add_up():
    front, back = view_from(0), view_from(np.pi)
    single, other, both = (
        evidence_of(crops_of(Observation(views, None), GRID)) for views in [(front,), (back,), (front, back)]
    )
    assert channels_at(single, (0.09, 0, 0.05)) == {"SHADOW"}
    assert channels_at(both, (0.09, 0, 0.05)) == {"FREE"}
    assert torch.equal(both[..., Channel.FREE], torch.maximum(single, other)[..., Channel.FREE])
    padded = evidence_of(batched([crops_of(Observation((front,), None), GRID)], 3))
    assert torch.equal(padded, single)
    crops = crops_of(Observation((front,), None), GRID)
    blind = evidence_of(crops._replace(depth=0 * crops.depth))
    assert not blind[..., [Channel.FREE, Channel.SURFACE, Channel.OCCLUDED]].any()


def test_nothing_is_known_behind_the_camera():
    crops = crops_of(Observation((view_from(0),), None), GRID)
    everywhere = crops._replace(depth=torch.nn.functional.pad(crops.depth[..., 1:, 1:] + 500, (1, 0, 1, 0)))
    behind = everywhere.projection * torch.tensor([1, 1, -1e-6])[:, None]
    behind[..., :2, :] = torch.tensor([0, 0, 0, 0.05])
    assert not evidence_of(everywhere._replace(projection=behind))[..., Channel.FREE].any()


def test_evidence_and_target_agree_on_any_jittered_grid():
    torch.manual_seed(0)
    example = example_of(np.random.default_rng(0), Observation((view_from(0.5),), SUPPORT), CUBE, PRESETS["cpu"], 1)
    evidence, target = evidence_and_target(stacked([example] * 6), PRESETS["cpu"])
    assert not torch.equal(target[0], target[1])
    assert (target[evidence[..., Channel.MEASURED] > 0.6] - 0.5).abs().max() < 0.3
    assert target[evidence[..., Channel.FREE] == 1].gt(0.6).float().mean() < 0.001
    assert not target[evidence[..., Channel.UNDERGROUND] == 1].gt(0.05).any()
