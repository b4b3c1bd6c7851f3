"""How fast the steps of a pick are: masking the robot, choosing an object by a prompt, and planning grasps on it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np

from ff_ros.bench.completion_speed import bench_frame
from ff_ros.bench.timing import Timing, timed
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.transform_tree import TransformTree
from ff_ros.geometry.transforms import rigid
from ff_ros.grasping import GRIPPERS, plan_grasps
from ff_ros.io.robot.mask import RobotMask, robot_of_text
from ff_ros.pipeline import Pipeline
from ff_ros.result import Result
from ff_ros.settings import StreamSettings
from ff_ros.simulation.tabletop import orbit

PROMPTS = ("bottle", "mug")
ARM_LENGTH_M = 0.8


def grasp_timings(pipeline: Pipeline, repeats: int, full: bool) -> Iterator[Timing]:
    def plan(result: Result, object_id: int | None) -> dict[str, float]:
        return {"grasps": len(plan_grasps(result, GRIPPERS["robotiq_2f_85"], object_id))}

    for objects in (5, 1, 20, 50) if full else (5,):
        result = pipeline.complete(bench_frame(objects=objects))
        count = len(result.objects)
        yield timed(f"grasps on all of {count} objects", partial(plan, result, None), repeats)
        if count > 1:
            each_ms = [timed("", partial(plan, result, each.id), min(repeats, 3), False).ms for each in result.objects]
            yield Timing(f"grasps on one of {count} objects", float(np.median(each_ms)), {"slowest": max(each_ms)})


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
