"""How fast the steps of a pick are: masking the robot, choosing an object by a prompt, and planning grasps on it."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, product

import numpy as np

from ff_ros.bench.completion_speed import bench_frame, bench_scene
from ff_ros.bench.timing import Timing, timed
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.transform_tree import TransformTree
from ff_ros.geometry.transforms import rigid
from ff_ros.grasping import GRIPPERS, Picks, plan_grasps
from ff_ros.io.robot.mask import RobotMask, robot_of_text
from ff_ros.io.ros.outputs.target import Targets
from ff_ros.pipeline import Pipeline
from ff_ros.result import Result
from ff_ros.settings import StreamSettings
from ff_ros.simulation.sequences import Moment, filmed
from ff_ros.simulation.tabletop import camera_of, orbit

GRIPPER = GRIPPERS["robotiq_2f_85"]
RATE_HZ = 30
ORBIT_RAD_S = {"still": 0.0, "moving": 0.25}
PROMPTS = ("bottle", "mug")
ARM_LENGTH_M = 0.8


def grasp_timings(pipeline: Pipeline, repeats: int, full: bool) -> Iterator[Timing]:
    def plan(result: Result, object_id: int | None) -> dict[str, float]:
        return {"grasps": len(plan_grasps(result, GRIPPER, object_id))}

    for objects in (5, 1, 20, 50) if full else (5,):
        result = pipeline.complete(bench_frame(objects=objects))
        count = len(result.objects)
        yield timed(f"grasps on all of {count} objects", partial(plan, result, None), repeats)
        if count > 1:
            times = [timed("", partial(plan, result, found.id), min(repeats, 3), False).ms for found in result.objects]
            yield Timing(f"grasps on one of {count} objects", float(np.median(times)), {"slowest": max(times)})
    for objects, camera in product((5, 20), ORBIT_RAD_S) if full else ():
        yield _stream_timing(pipeline, objects, camera)


def _stream_timing(pipeline: Pipeline, objects: int, camera: str) -> Timing:
    """The node's work for `~/grasps`. The mean counts the frames in which it searches anew."""
    scene, pose_at = bench_scene(objects)
    poses = (pose_at(ORBIT_RAD_S[camera] * number / RATE_HZ) for number in range(3 * RATE_HZ))
    moments = (Moment(dict(enumerate(scene.objects, 1)), pose, seconds=1 / RATE_HZ) for pose in poses)
    pipeline.reset()
    targets, times = Targets(), []
    for take in filmed(moments, camera_of(), np.random.default_rng(2)):
        picks = Picks(pipeline.update(take.frame), GRIPPER, searches=targets.searches)
        began = time.thread_time()
        targets.choose(picks, wanted=0)  # which plans the target's grasps
        times.append(1000 * (time.thread_time() - began))
    times = times[RATE_HZ:]
    parts = {"median": float(np.median(times)), "slowest": max(times)}
    return Timing(f"the target's grasps, {objects} objects, a {camera} camera", float(np.mean(times)), parts)


def prompt_timings(device: str, repeats: int) -> Iterator[Timing]:
    """With the default model, which needs the `text` extra and a download."""
    pipeline = Pipeline(device=device, prompt=PROMPTS[0])
    tints, prompts = cycle(range(256)), cycle(PROMPTS[::-1])

    def new_objects(frame: Frame) -> None:
        assert frame.color is not None
        pipeline.complete(replace(frame, color=frame.color ^ next(tints)))

    def still_objects(frame: Frame) -> None:
        pipeline.update(frame)

    def new_prompt(frame: Frame) -> None:
        pipeline.configure(pipeline.settings.model_copy(update={"prompt": next(prompts)}))
        pipeline.update(frame)

    for objects in 5, 20:
        frame = bench_frame(objects=objects)
        yield timed(f"a prompt, {objects} new objects", partial(new_objects, frame), min(repeats, 3))
        yield timed(f"a prompt, {objects} still objects", partial(still_objects, frame), repeats)
        yield timed(f"a new prompt, {objects} still objects", partial(new_prompt, frame), repeats)


def robot_mask_timings(repeats: int, full: bool) -> Iterator[Timing]:
    """The mask alone, for an arm that reaches across the view."""

    def mask(robot: RobotMask, transforms: TransformTree, frame: Frame) -> dict[str, float]:
        robot.posed(transforms, "camera", 0.0)(frame)
        return {"masked links": robot.masked_links}

    for width, height, links in [(640, 480, 8), (1920, 1080, 8), (640, 480, 40)] if full else [(640, 480, 8)]:
        transforms = TransformTree()
        transforms.add("table", "camera", orbit(0), None)
        for number, y in enumerate(np.linspace(-ARM_LENGTH_M / 2, ARM_LENGTH_M / 2, links)):
            transforms.add("table", f"link_{number}", rigid(np.eye(3), (0.1, y, 0.2)), None)
        robot, frame = robot_of_text(arm_description(links), StreamSettings().robot_padding), bench_frame(width, height)
        yield timed(
            f"the robot's mask, {width}x{height}, {links} links", partial(mask, robot, transforms, frame), repeats
        )


def arm_description(links: int) -> str:
    """A URDF of cylinders, called link_0, link_1 and so on."""
    shape = '<visual><geometry><cylinder radius="0.05" length="0.2"/></geometry></visual>'
    parts = "".join(f'<link name="link_{number}">{shape}</link>' for number in range(links))
    return f'<robot name="arm">{parts}</robot>'
