"""How fast completion is from Python, on simulated frames."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

import numpy as np

from ff_ros.bench.open3d_baselines import have_open3d, hulls_of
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
from ff_ros.simulation.sequences import Moment, filmed
from ff_ros.simulation.tabletop import camera_of, film, orbit, tabletop

PAPER_STEPS_TIMED = 2
NETWORK_STAGES = ("segmentation network", "diffusion")
# Width, height and objects.
SIZES = ((640, 480, 5), (320, 240, 5), (1280, 720, 5), (1920, 1080, 5), (640, 480, 1), (640, 480, 20), (640, 480, 50))
TRACKED = ((1, 5), (2, 5), (4, 5), (1, 20))  # cameras and objects
CAMERAS_APART_RAD = 1.5


def bench_scene(objects: int) -> tuple[Scene, Callable[[float], np.ndarray]]:
    """The demo's table, or its objects repeated in rows, and the pose of a camera on it from any angle."""
    scene, side = tabletop(), int(np.ceil(np.sqrt(objects)))
    if objects != 5:
        places = (np.indices((side, side)).reshape(2, -1).T - (side - 1) / 2) * 0.17
        shapes = islice(cycle(each.shape for each in scene.objects), objects)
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


def _handheld_frames(cameras: int, objects: int) -> list[Frame]:
    """Each camera in turn, half a degree further round the table each time, with pose error."""
    scene, pose_at = bench_scene(objects)
    angles = (np.radians(n / 2) + CAMERAS_APART_RAD * (n % cameras) for n in range(6 * cameras))
    moments = (Moment(dict(enumerate(scene.objects, 1)), pose_at(angle)) for angle in angles)
    takes = filmed(moments, camera_of(), np.random.default_rng(2))
    return [replace(take.frame, sensor_name=f"camera_{n % cameras}", stamp=0.0) for n, take in enumerate(takes)]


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

    def following(frames: Iterator[Frame]) -> dict[str, float]:
        return _stages(pipeline.update(next(frames)))

    def baseline(frame: Frame) -> dict[str, float]:
        return {"objects": len(hulls_of(frame))}

    for width, height, objects in SIZES if full else SIZES[:1]:
        frame, case = bench_frame(width, height, objects), f"{width}x{height}, {objects}"
        yield timed(f"Python, {case} new objects", partial(new, frame), repeats)
        if have_open3d():
            yield timed(f"Open3D plane, clusters and hulls, {case} objects", partial(baseline, frame), repeats)
    rng, frame = np.random.default_rng(0), bench_frame()
    noisy = cycle([replace(frame, depth=frame.depth * rng.normal(1, 0.001, frame.depth.shape)) for _ in range(4)])
    pipeline.reset()
    yield timed("Python, 640x480, 5 still objects", partial(following, noisy), repeats)
    for cameras, objects in TRACKED if full else TRACKED[:2]:
        frames = cycle(_handheld_frames(cameras, objects))
        pipeline.reset()
        for _ in range(cameras):
            pipeline.update(next(frames))
        case = "a moving camera" if cameras == 1 else f"{cameras} moving cameras"
        yield timed(f"Python, 640x480, {objects} known objects, {case}", partial(following, frames), repeats)
    for points in [frame.points[frame.depth > 0], large_cloud()] if full else []:
        yield timed(f"Python, unorganised cloud of {len(points):,} points", partial(cloud, points), repeats)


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
