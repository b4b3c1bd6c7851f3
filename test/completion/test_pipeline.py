from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
import trimesh
from helpers import best_f1, depth_only, random_pose, surface
from scipy.ndimage import minimum_filter
from scipy.spatial import cKDTree

from ff_ros import Frame, InputError, Pipeline, frame_from_cloud, read_frame
from ff_ros.completion.evidence import batched, crops_of, evidence_of
from ff_ros.completion.grid import place_grid
from ff_ros.completion.model.diffusion import known_bounds, sample
from ff_ros.completion.model.file import Model, weights_path
from ff_ros.completion.model.paper_spec import LINEAR_SNR
from ff_ros.completion.model.presets import PRESETS
from ff_ros.completion.predictor import Predictor
from ff_ros.evaluation.metrics import chamfer, f1
from ff_ros.geometry.imaging.visibility import look_up
from ff_ros.geometry.transforms import apply, look_at, rigid, rotation_about_z
from ff_ros.io.files.frames import frame_folders, read_truth
from ff_ros.runtime.stopwatch import Stopwatch
from ff_ros.simulation.objects.meshes import shape_of_mesh
from ff_ros.simulation.objects.parts import Part
from ff_ros.simulation.objects.shapes import shape_of_parts
from ff_ros.simulation.scene import Placed, Scene, Slab, stand
from ff_ros.simulation.tabletop import camera_of, film, orbit

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def result(pipeline, frame):
    return pipeline.complete(frame)


@pytest.fixture(scope="module")
def observations(pipeline, frame):
    return list(pipeline.place(frame, Stopwatch())[0].observations.values())


def block(size, length):
    return shape_of_parts([Part(size, corner=0.02, edge=0.02)], length)


def test_shapes_match_the_truth_and_beat_the_measured_points(result, scene):
    assert [each.id for each in result.objects] == [1, 2, 3, 4, 5]
    for found, placed in zip(result.objects, scene.objects, strict=True):
        truth = surface(placed.mesh())
        assert f1(surface(found.mesh), truth) > max(0.85, f1(found.cloud.points[found.cloud.measured], truth))


def test_meshes_are_closed_above_the_table_and_out_of_seen_space(result, frame):
    for found in result.objects:
        assert trimesh.Trimesh(found.mesh.vertices, found.mesh.faces).is_volume
        assert result.support.height(np.concatenate([found.mesh.vertices, found.cloud.points])).min() > -1e-5
        lookup = look_up(surface(found.mesh), minimum_filter(frame.depth, 7), frame.camera, frame.world_from_optical)
        assert (lookup.gap > 0.005).mean() < 0.002


def test_clouds_are_even_face_outward_and_tell_measurements_from_guesses(result, frame, scene):
    sensed = cKDTree(apply(frame.world_from_optical, frame.points[frame.depth > 0]))
    for found, placed in zip(result.objects, scene.objects, strict=True):
        cloud = found.cloud
        assert 0.0025 < np.sqrt(found.mesh.area() / len(cloud.points)) < 0.0035
        assert np.allclose(np.linalg.norm(cloud.normals, axis=1), 1, atol=1e-3)
        step = 0.002 * cloud.normals
        assert (placed.distance(cloud.points + step) > placed.distance(cloud.points - step)).mean() > 0.8
        assert sensed.query(cloud.points[cloud.measured])[0].max() < 1e-6
        assert 0.2 < cloud.measured.mean() < 0.8
        assert (cloud.confidence[cloud.measured] == 1).all()
        assert ((cloud.confidence > 0) & (cloud.confidence < 1))[~cloud.measured].all()


def test_a_five_centimetre_cube_is_five_centimetres(pipeline):
    cube = Scene([stand(block((1, 1, 1), 0.05), 0, 0, rotation_about_z(0.6))])
    (found,) = pipeline.complete(replace(film(cube, orbit(0, 0.5), camera_of(), None), labels=None)).objects
    assert np.allclose(found.box.size, 0.05, atol=0.004)
    assert np.allclose(found.box.pose[:3, 3], (0, 0, 0.025), atol=0.002)
    assert found.box.pose[2, 2] > 0.999


@pytest.mark.parametrize("form", ["depth", "organised", "unorganised", "1920x1440", "from above"])
def test_the_scene_is_found_from_geometry_alone(pipeline, frame, scene, form):
    pose = frame.world_from_sensor
    if form == "from above":
        pose = look_at((0, 0, 0.8), (0, 0, 0))
    if form in ("from above", "1920x1440"):
        frame = film(scene, pose, camera_of(*(1920, 1440) if form == "1920x1440" else (640, 480)), None)
    given = depth_only(frame)
    if form.endswith("organised"):
        axes = random_pose(np.random.default_rng(1))[:3, :3]
        points, pose = frame.points @ axes.T, pose @ rigid(axes.T)
        given = frame_from_cloud(
            points if form == "organised" else np.random.default_rng(0).permutation(points.reshape(-1, 3))
        )
    objects = [each.transformed(pose) for each in pipeline.complete(given).objects]
    assert 5 <= len(objects) <= 6
    assert np.mean([best_f1(objects, each.mesh()) for each in scene.objects]) > 0.85


def test_it_works_with_no_table_in_view(pipeline, frame, scene):
    result = pipeline.complete(replace(frame, depth=frame.depth * (frame.labels == 2), labels=None))
    assert result.support is None
    assert best_f1(result.objects, scene.objects[1].mesh()) > 0.75


def test_an_empty_table_gives_an_empty_result(pipeline):
    result = pipeline.complete(replace(film(Scene([]), orbit(0), camera_of(), np.random.default_rng(2)), labels=None))
    assert result.objects == []
    assert not result.labels.any()
    assert abs(result.support.offset) < 0.003


def test_stacked_and_touching_objects_are_separate_and_do_not_overlap(pipeline):
    base, can = block((1, 0.7, 0.35), 0.18), shape_of_parts([Part((1, 1, 1.2))], 0.07)
    placed = [
        stand(base, 0, 0, np.eye(3)),
        Placed(can, rigid(np.eye(3), (0, 0, 0.098))),
        stand(can, 0, -0.093, np.eye(3)),
    ]
    objects = pipeline.complete(replace(film(Scene(placed), orbit(0.6), camera_of(), None), labels=None)).objects
    assert len(objects) == 3
    assert min(best_f1(objects, each.mesh()) for each in placed) > 0.8
    for first, second in combinations(objects, 2):
        centre = (first.mesh.vertices.min(0) + first.mesh.vertices.max(0)) / 2
        assert shape_of_mesh(first.mesh).distance(second.mesh.vertices - centre).min() > -0.002


def test_an_object_with_a_hidden_foot_reaches_the_table(pipeline):
    tall = Scene([stand(shape_of_parts([Part((1, 1, 3.2))], 0.24), 0, 0, np.eye(3))])
    screen = Slab((0.02, 0.1, 0.1), rigid(np.eye(3), (-0.15, 0, 0.1)))
    frame = film(Scene(tall.objects, [*tall.slabs, screen]), orbit(0, 0.9, 0.45), camera_of(), None)
    (found,) = pipeline.complete(frame).objects
    assert found.mesh.vertices[:, 2].min() < 0.02


def test_an_object_that_outgrows_its_grid_gets_a_larger_one(observations, monkeypatch):
    monkeypatch.setattr("ff_ros.completion.grid.MARGIN", 0.9)
    predictor = Predictor(Model.read(weights_path("", CPU)), CPU)
    (occupancy,) = predictor.predict(observations[:1], 1)
    assert occupancy.grid.sides.max() > 1.5 * place_grid(observations[0], predictor.spec).sides.max()
    assert not occupancy.overflows().any()


def test_results_move_rigidly_with_the_world(pipeline, frame, result):
    turn = random_pose(np.random.default_rng(3))
    moved = pipeline.complete(replace(frame, world_from_sensor=turn @ frame.world_from_sensor))
    for here, there in zip(result.objects, moved.objects, strict=True):
        assert chamfer(apply(turn, here.mesh.vertices), there.mesh.vertices) < 0.0005


def test_samples_differ_follow_the_seed_and_ignore_their_batch(observations):
    predictor = Predictor(Model.read(weights_path("", CPU)), CPU)
    alone, other_seed = (predictor.predict(observations[:1], 4, seed)[0].probability for seed in (1, 2))
    assert np.allclose(predictor.predict(observations[::-1], 4, 1)[-1].probability, alone, atol=0.01)
    assert np.abs(alone - other_seed).max() > 0.1


@pytest.mark.parametrize("preset", ["cpu", "paper"])
def test_the_sampler_holds_what_is_known_at_every_step(observations, preset):
    spec = PRESETS[preset].model_copy(update={"resolution": 16})
    evidence, seen = evidence_of(crops_of(observations[0], place_grid(observations[0], spec))), []

    def contrarian(given, noisy, snr):
        seen.append((given, noisy))
        return torch.where(known_bounds(given, spec)[0] > 0, -50.0, 50.0)

    final = sample(contrarian, spec, evidence, 5, iter([torch.zeros(1, 16, 16, 16)] * 5))
    least, most = known_bounds(seen[0][0], spec)
    assert least.any()
    assert (most == 0).any() == (preset == "cpu")
    assert torch.equal(final[least > 0], least[least > 0])
    for _, noisy in seen[1:]:
        assert (noisy[least > 0] > 0).all()
        assert not noisy[most == 0].any()


def test_the_paper_schedule_is_linear_in_beta():
    kept = LINEAR_SNR[::-1] ** 2 / (1 + LINEAR_SNR[::-1] ** 2)
    assert np.allclose(1 - kept[1:] / kept[:-1], np.linspace(1e-4, 0.02, 1000)[1:])


@pytest.mark.parametrize("preset", PRESETS)
def test_sampling_never_leaves_its_device(observations, preset):
    """The meta device has no data, so any read-back or stray CPU tensor, which would break a CUDA graph, raises."""
    spec, meta = PRESETS[preset], torch.device("meta")
    crops = batched([crops_of(each, place_grid(each, spec)) for each in observations[:2]]).to(meta)
    noise = iter(torch.empty(3, 1, *[spec.resolution] * 3, device=meta))
    occupancy = sample(Model.untrained(spec).network.to(meta), spec, evidence_of(crops), 3, noise)
    assert (occupancy.device, occupancy.shape) == (meta, (2, *[spec.resolution] * 3))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("steps", [1, 4])
def test_cuda_graphs_agree_with_the_cpu(observations, steps):
    on_cpu, on_gpu = (Predictor(Model.read(weights_path("", CPU)), torch.device(name)) for name in ("cpu", "cuda"))
    for batch in (observations, observations[::-1], observations[:1]):
        for here, there in zip(on_cpu.predict(batch, steps), on_gpu.predict(batch, steps), strict=True):
            assert np.abs(here.probability - there.probability).mean() < 0.002


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame: {"depth": np.full((480, 640), np.nan)}, "no valid pixels"),
        (lambda frame: {"depth": frame.depth[:100]}, "640x100, but the camera is 640x480"),
        (lambda frame: {"depth": frame.depth.astype(int)}, "float metres or uint16"),
        (lambda frame: {"labels": np.arange(480 * 640).reshape(480, 640) % 1000}, "the limit is 256"),
        (lambda frame: {"world_from_sensor": 2 * np.eye(4)}, "rigid"),
    ],
)
def test_bad_frames_name_their_cause(pipeline, frame, change, cause):
    with pytest.raises(InputError, match=cause):
        pipeline.complete(replace(frame, **change(frame)))


@pytest.mark.parametrize("shape", [(1, 1), (2, 700), (9, 9), (60, 80)])
@pytest.mark.parametrize("labelled", [False, True])
def test_tiny_and_senseless_frames_are_served(pipeline, shape, labelled):
    rng = np.random.default_rng(0)
    for depth in (rng.uniform(0.1, 2.5, shape), np.ones(shape)):
        labels = rng.integers(3, size=shape) if labelled else None
        result = pipeline.complete(Frame(depth, camera_of(*shape[::-1]), labels=labels))
        assert result.labels.shape == shape
        assert all(np.isfinite(each.cloud.points).all() for each in result.objects)
        assert len(result.unknown) == 0


def test_real_frames_are_completed_accurately(shared_data):
    pipeline, scores = Pipeline(), []
    for folder in frame_folders(shared_data / "frames" / "real"):
        found = {
            each.id: each
            for each in pipeline.complete(replace(read_frame(folder, True), world_from_sensor=None)).objects
        }
        scores += [f1(surface(found[key].mesh), surface(mesh)) for key, mesh in read_truth(folder).items()]
    assert np.mean(scores) > 0.9
