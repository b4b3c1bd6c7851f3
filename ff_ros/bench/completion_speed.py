"""How fast completion is from Python, on simulated frames."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import cycle, islice

import numpy as np

from ff_ros.bench.open3d_baselines import TABLE_VOXELS_M, have_open3d, hulls_of
from ff_ros.bench.timing import Timing, timed
from ff_ros.completion.model.file import Model, weights_path
from ff_ros.completion.model.presets import PRESETS
from ff_ros.completion.predictor import Predictor
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.cloud_frame import frame_from_cloud
from ff_ros.pipeline import Pipeline
from ff_ros.result import Result
from ff_ros.runtime.stopwatch import Stopwatch
from ff_ros.simulation.scene import Scene, stand
from ff_ros.simulation.tabletop import camera_of, film, orbit, tabletop

PAPER_STEPS_TIMED = 2
NETWORK_STAGES = ("segmentation network", "diffusion")
# Width, height and objects.
SIZES = ((640, 480, 5), (320, 240, 5), (1280, 720, 5), (1920, 1080, 5), (640, 480, 1), (640, 480, 20), (640, 480, 50))
# Objects, whether the cameras move, and how many there are.
STREAMS = ((5, False, 1), (5, True, 1), (20, False, 1), (20, True, 1), (5, True, 2), (5, True, 4))
RATE_HZ = 30
SWING_RAD = 0.13
CAMERAS_APART_RAD = 1.5


def bench_scene(objects: int) -> tuple[Scene, Callable[[float], np.ndarray]]:
    """The demo's table, or its objects repeated in rows, and the pose of a camera on it from any angle."""
    scene, side = tabletop(), int(np.ceil(np.sqrt(objects)))
    if objects != 5:
        places = (np.indices((side, side)).reshape(2, -1).T - (side - 1) / 2) * 0.17
        shapes = islice(cycle(placed.shape for placed in scene.objects), objects)
        scene = Scene([stand(shape, x, y, np.eye(3)) for shape, (x, y) in zip(shapes, places, strict=False)])
    return scene, lambda angle: orbit(angle) if objects <= 5 else orbit(angle, 0.27 * side, 1.0)


def bench_frame(width: int = 640, height: int = 480, objects: int = 5, noise_seed: int = 2) -> Frame:
    """No labels and no pose."""
    scene, pose_at = bench_scene(objects)
    frame = film(scene, pose_at(0), camera_of(width, height), np.random.default_rng(noise_seed))
    return replace(frame, labels=None, world_from_sensor=None)


def large_cloud() -> np.ndarray:
    frame = bench_frame(2000, 1500)
    return frame.points[frame.depth > 0]


def stream_of(objects: int, is_moving: bool, cameras: int = 1) -> list[Frame]:
    """Two seconds at 30 Hz that can be looped. A moving camera swings at up to 0.25 m/s, and its stamps are late."""
    (scene, pose_at), rng = bench_scene(objects), np.random.default_rng(0)
    shot = cache(lambda angle: film(scene, pose_at(angle), camera_of(), np.random.default_rng(2)))  # one kind of sensor

    def angle_at(index: int) -> float:
        return round(SWING_RAD * np.cos(np.pi * index / RATE_HZ) * is_moving, 6)

    frames = []
    for index in range(2 * RATE_HZ):
        place = CAMERAS_APART_RAD * (index % cameras)
        frame = shot(place + angle_at(index))
        depth = (frame.depth * rng.normal(1, 0.001, frame.depth.shape)).round(3)
        told = pose_at(place + angle_at(index + 1))
        frames.append(
            replace(frame, depth=depth, labels=None, world_from_sensor=told, sensor_name=str(index % cameras))
        )
    return frames


def _stream_timing(case: str, pipeline: Pipeline, frames: list[Frame], is_stamped: bool = True) -> Timing:
    """The mean over a second round of the frames, since keyframes take longer than the rest."""
    pipeline.reset()
    stamped = (replace(frame, stamp=index / RATE_HZ * is_stamped) for index, frame in enumerate(frames * 2))
    stages = [_stages(pipeline.update(frame)) for frame in stamped][len(frames) :]
    totals = [frame["host"] + frame["networks"] for frame in stages]
    names = dict.fromkeys(name for frame in stages for name in frame)
    means = {name: float(np.mean([frame.get(name, 0) for frame in stages])) for name in names}
    return Timing(case, float(np.mean(totals)), {"slowest": max(totals)} | means)


def _stages(result: Result) -> dict[str, float]:
    """In ms. The host's share is what a GPU would not take over."""
    stages = {stage: 1000 * seconds for stage, seconds in result.seconds.items()}
    networks = sum(stages.get(stage, 0) for stage in NETWORK_STAGES)
    return {"objects": len(result.objects), "host": sum(stages.values()) - networks, "networks": networks} | stages


def python_timings(pipeline: Pipeline, repeats: int, full: bool) -> Iterator[Timing]:
    def new(frame: Frame) -> dict[str, float]:
        return _stages(pipeline.complete(Frame(frame.depth, frame.camera, frame.color)))

    def cloud(points: np.ndarray) -> dict[str, float]:
        return _stages(pipeline.complete(frame_from_cloud(points)))

    def baseline(frame: Frame, voxel: float) -> dict[str, float]:
        return {"objects": len(hulls_of(frame, voxel))}

    for width, height, objects in SIZES if full else SIZES[:1]:
        frame, case = bench_frame(width, height, objects), f"{width}x{height}, {objects}"
        yield timed(f"Python, {case} new objects", partial(new, frame), repeats)
        for voxel in TABLE_VOXELS_M if have_open3d() else ():
            yield timed(f"Open3D at {1000 * voxel:g} mm, {case} objects", partial(baseline, frame, voxel), repeats)
    frame = bench_frame()
    for points in [frame.points[frame.depth > 0], large_cloud()] if full else []:
        yield timed(f"Python, unorganised cloud of {len(points):,} points", partial(cloud, points), repeats)


def stream_timings(pipeline: Pipeline, full: bool) -> Iterator[Timing]:
    for objects, is_moving, cameras in STREAMS if full else STREAMS[:2]:
        frames = stream_of(objects, is_moving, cameras)
        case = f"Python, {objects} known objects, {cameras} {'moving' if is_moving else 'still'} camera(s)"
        yield _stream_timing(case, pipeline, frames)
        if cameras == 1:
            yield _stream_timing("the same, with every frame a keyframe", pipeline, frames, is_stamped=False)


def paper_timings(pipeline: Pipeline, repeats: int) -> Iterator[Timing]:
    """The network's work for one object. The paper's is scaled up from a few steps of an untrained network."""
    one = list(pipeline.place(bench_frame(), Stopwatch())[0].observations.values())[:1]

    def predict(predictor: Predictor, steps: int) -> None:
        predictor.predict(one, steps)

    default = Predictor(Model.read(weights_path("", pipeline.device)), pipeline.device)
    ours = timed("diffusion for one object, default", partial(predict, default, 1), repeats)
    yield ours
    paper = Predictor(Model.untrained(PRESETS["paper"]), pipeline.device)
    few = timed("", partial(predict, paper, PAPER_STEPS_TIMED), 1, warm_up=pipeline.device.type == "cuda")
    whole = few.ms * paper.spec.steps / PAPER_STEPS_TIMED
    case = f"the same, paper preset: {PAPER_STEPS_TIMED} steps timed, scaled to {paper.spec.steps}"
    yield Timing(case, whole, {"times slower": whole / ours.ms})
