"""How fast the commands are, start-up included, on simulated input."""

import importlib.util
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ff_ros.bench.assembly_speed import bench_puzzle
from ff_ros.bench.completion_speed import bench_frame, large_cloud
from ff_ros.bench.picking_speed import arm_description
from ff_ros.bench.timing import Timing, timed
from ff_ros.completion.model.file import Model
from ff_ros.completion.model.presets import PRESETS
from ff_ros.demo.bag import record_demo
from ff_ros.io.files.frames import write_frame
from ff_ros.io.files.shapes import write_ply
from ff_ros.io.ros.clouds import table_of
from ff_ros.simulation.layouts import Meshes
from ff_ros.training.completion.supervised import train_on_shapes
from ff_ros.training.plan import TrainingPlan

BATCH = 32


def _command(*words: object) -> None:
    subprocess.run([sys.executable, "-m", "ff_ros", *map(str, words)], check=True, capture_output=True)


def command_timings(device: str) -> Iterator[Timing]:
    yield timed("ff_ros --help", partial(_command, "--help"), 3)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for command, case, path in _inputs(folder):
            call = partial(_command, command, path, "--out", folder / "out", "--device", device)
            yield timed(f"ff_ros {command}, {case}", call, 1)
        yield from _option_timings(folder, device)
        plan = TrainingPlan(folder / "model", steps=60, device=device)
        run = train_on_shapes(Model.untrained(PRESETS["cpu"]), Meshes(), BATCH, plan).history[-1]
        yield Timing("training, one example, simulation included", 60_000 * run.minutes / (run.steps * BATCH))


def _option_timings(folder: Path, device: str) -> Iterator[Timing]:
    """Grasps, a prompt, the robot's mask, and the doctor. The bag is one of `_inputs`."""

    def once(case: str, *words: object) -> Timing:
        return timed(f"ff_ros {case}", partial(_command, *words, "--device", device), 1)

    complete = "complete", folder / "frame", "--out", folder / "out"
    for objects in 5, 50:
        write_frame(folder / "frame", bench_frame(objects=objects))
        yield once(f"complete, {objects} objects, with grasps", *complete, "--gripper", "franka_hand")
        if importlib.util.find_spec("transformers"):
            yield once(f"complete, {objects} objects, with a prompt", *complete, "--prompt", "bottle")
    # The bag's TF has only the camera, so the robot is one link that is bolted to the world.
    (folder / "arm.urdf").write_text(arm_description(1).replace("link_0", "world"))
    masking = "--out", folder / "out", "--robot-mask", folder / "arm.urdf"
    yield once("eval, 48 frames, masking a robot", "eval", folder / "bag_48", *masking)
    yield once("doctor, 48 frames", "doctor", folder / "bag_48")


def _inputs(folder: Path) -> Iterator[tuple[str, str, Path]]:
    """Writes each input as it is asked for."""
    for width, height, objects in (640, 480, 5), (1920, 1080, 5), (640, 480, 50):
        write_frame(folder / "frame", bench_frame(width, height, objects))
        yield "complete", f"{width}x{height}, {objects} objects", folder / "frame"
    points = large_cloud()
    write_ply(folder / "cloud.ply", table_of({"x y z": points}))
    yield "complete", f"a cloud of {len(points):,} points", folder / "cloud.ply"
    for frames in 12, 48:
        record_demo(bag := folder / f"bag_{frames}", frames)
        (bag / "truth.json").unlink()
        yield "eval", f"{frames} frames of a moving camera", bag
    for pieces in 2, 8, 20:
        for index, (points, normals) in enumerate(bench_puzzle(pieces).clouds):
            assert normals is not None
            write_ply(folder / "pieces" / f"{index}.ply", table_of({"x y z": points, "nx ny nz": normals}))
        yield "assemble", f"{pieces} fragments", folder / "pieces"
