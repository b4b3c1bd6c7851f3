"""How fast completion is from Python and the command line, on simulated frames."""

import importlib.util
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from ff_ros.completion.model import Model, shipped_weights
from ff_ros.completion.predictor import Predictor
from ff_ros.completion.spec import PRESETS
from ff_ros.evaluation.demo_bag import record_demo
from ff_ros.evaluation.timing import Timing, timed
from ff_ros.geometry.cloud_frame import frame_from_cloud
from ff_ros.geometry.frame import Frame
from ff_ros.io.frame_files import write_frame
from ff_ros.pipeline import Pipeline
from ff_ros.result import Result
from ff_ros.simulation.scene import Scene, stand
from ff_ros.simulation.shapes import HOUSEHOLD
from ff_ros.simulation.tabletop import camera_of, film, orbit, tabletop
from ff_ros.stopwatch import Stopwatch
from ff_ros.training.loop import Plan
from ff_ros.training.supervised import train_on_shapes

PAPER_STEPS_TIMED = 2


def bench_frame(width: int = 640, height: int = 480, objects: int = 5, noise_seed: int = 2) -> Frame:
    """The demo's table, or its objects repeated in rows. No labels and no pose."""
    scene, side = tabletop(), int(np.ceil(np.sqrt(objects)))
    if objects != 5:
        places = (np.indices((side, side)).reshape(2, -1).T - (side - 1) / 2) * 0.17
        shapes = islice(cycle(each.shape for each in scene.objects), objects)
        scene = Scene([stand(shape, x, y, np.eye(3)) for shape, (x, y) in zip(shapes, places, strict=False)])
    pose = orbit(0) if objects <= 5 else orbit(0, 0.27 * side, 1.0)
    frame = film(scene, pose, camera_of(width, height), np.random.default_rng(noise_seed))
    return replace(frame, labels=None, world_from_sensor=None)


def _stages(result: Result) -> dict[str, float]:
    return {"objects": len(result.objects)} | {stage: 1000 * seconds for stage, seconds in result.seconds.items()}


def python_timings(pipeline: Pipeline, repeats: int, full: bool) -> Iterator[Timing]:
    def new(frame: Frame) -> dict[str, float]:
        return _stages(pipeline.complete(Frame(frame.depth, frame.camera, frame.color)))

    def cloud(points: np.ndarray) -> dict[str, float]:
        return _stages(pipeline.complete(frame_from_cloud(points)))

    frame = bench_frame()
    yield timed("Python, 640x480, 5 new objects", partial(new, frame), repeats)
    rng = np.random.default_rng(0)
    noisy = cycle([replace(frame, depth=frame.depth * rng.normal(1, 0.001, frame.depth.shape)) for _ in range(4)])
    yield timed("Python, 640x480, 5 still objects", lambda: _stages(pipeline.update(next(noisy))), repeats)
    if importlib.util.find_spec("open3d"):
        yield timed("Open3D plane, clusters and hulls, 640x480, 5 objects", partial(_open3d_baseline, frame), repeats)
    for width, height, objects in [
        (320, 240, 5),
        (1280, 720, 5),
        (1920, 1080, 5),
        (640, 480, 1),
        (640, 480, 20),
        (640, 480, 50),
    ] * full:
        yield timed(
            f"Python, {width}x{height}, {objects} new objects",
            partial(new, bench_frame(width, height, objects)),
            repeats,
        )
    for large in [frame, bench_frame(2000, 1500)] if full else []:
        points = large.points[large.depth > 0]
        yield timed(f"Python, unorganised cloud of {len(points):,} points", partial(cloud, points), repeats)


def _open3d_baseline(frame: Frame) -> dict[str, float]:
    """The usual recipe, at our spacing of 3 mm."""
    import open3d

    points = frame.camera.unproject(frame.depth)[(frame.depth > 0) & (frame.depth < 3)]
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points.astype(float))).voxel_down_sample(0.003)
    rest = cloud.select_by_index(cloud.segment_plane(0.008, 3, 200)[1], invert=True)
    clusters = np.asarray(rest.cluster_dbscan(0.012, 10))
    kept = np.flatnonzero(np.bincount(clusters + 1)[1:] > 100)
    for cluster in kept:
        rest.select_by_index(np.flatnonzero(clusters == cluster).tolist()).compute_convex_hull()
    return {"objects": len(kept)}


def paper_timings(pipeline: Pipeline, repeats: int) -> Iterator[Timing]:
    """The network's work for one object. The paper's is scaled up from a few steps of an untrained network."""
    one = list(pipeline.observe(bench_frame(), Stopwatch()).seen.values())[:1]

    def predict(predictor: Predictor, steps: int) -> None:
        predictor.predict(one, steps)

    default = Predictor(Model.read(shipped_weights(pipeline.device)), pipeline.device)
    ours = timed("diffusion for one object, default", partial(predict, default, 1), repeats)
    yield ours
    paper = Predictor(Model.untrained(PRESETS["paper"]), pipeline.device)
    few = timed("", partial(predict, paper, PAPER_STEPS_TIMED), 1, warm_up=pipeline.device.type == "cuda")
    whole = few.ms * paper.spec.steps / PAPER_STEPS_TIMED
    case = f"the same, paper preset: {PAPER_STEPS_TIMED} steps timed, scaled to {paper.spec.steps}"
    yield Timing(case, whole, {"times slower": whole / ours.ms})


def command_timings(device: str) -> Iterator[Timing]:
    def command(*words: object) -> None:
        subprocess.run([sys.executable, "-m", "ff_ros", *map(str, words)], check=True, capture_output=True)

    yield timed("ff_ros --help", partial(command, "--help"), 3)
    with tempfile.TemporaryDirectory() as name:
        folder, options = Path(name), ("--out", Path(name) / "out", "--device", device)
        write_frame(folder / "frame", bench_frame())
        yield timed(
            "ff_ros complete, one frame, start-up included", partial(command, "complete", folder / "frame", *options), 1
        )
        record_demo(folder / "bag", 24)
        (folder / "bag" / "truth.json").unlink()
        yield timed(
            "ff_ros eval, 24 frames of a moving camera", partial(command, "eval", folder / "bag", *options), 1, False
        )
        plan, batch = Plan(folder / "model", steps=12, device=device), 8
        run = train_on_shapes(Model.untrained(PRESETS["cpu"]), HOUSEHOLD, batch, plan).history[-1]
        yield Timing("training, one example, simulation included", 60_000 * run.minutes / (run.steps * batch))
