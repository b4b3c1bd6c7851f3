"""Starting a pipeline: throwaway frames, so that compiling does not delay a real one, and a check of the GPU."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.spatial import cKDTree

from ff_ros.completion.completer import SAMPLE_STEPS
from ff_ros.completion.model.file import weights_path
from ff_ros.geometry.camera import Camera
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.cloud_frame import frame_from_cloud
from ff_ros.pipeline import Pipeline
from ff_ros.result import Result
from ff_ros.runtime.hardware import choose_device, gpu_fault
from ff_ros.settings import PipelineSettings
from ff_ros.world.observation import Observation

# Half precision may move a surface by so much on average, and change so many of a mask's pixels.
MOST_OFFSET_M = 0.002
MOST_CHANGED = 0.1
# So that the throwaway frames give objects, quickly, whatever the user asked for.
PLAIN = {"prompt": "", "workspace": (), "max_range": 3.0, "max_objects": 2}


def checked_pipeline(settings: PipelineSettings, live: bool = False) -> tuple[Pipeline, str]:
    """A pipeline whose answers are the CPU's, and what was given up for that, if anything."""
    device = choose_device(settings.device)
    if device.type == "cpu":
        fault = gpu_fault() if settings.device == "auto" else ""
        return Pipeline(settings, live=live, device="cpu"), fault and f"using the CPU: {fault}"
    reference = Pipeline(settings, device="cpu", weights=str(weights_path(settings.weights, device)))

    def on_gpu(with_graphs: bool) -> Pipeline:
        pipeline = Pipeline(settings, live=live)
        if not with_graphs:
            pipeline.predictor.replayed = None
        capture_graphs(pipeline)
        return pipeline

    ways = {"with CUDA graphs": partial(on_gpu, True), "without CUDA graphs": partial(on_gpu, False)}
    pipeline, note = first_that_agrees(ways, reference)
    if note:
        logging.getLogger("ff_ros").warning(note)
    return pipeline or Pipeline(settings, live=live, device="cpu"), note


def first_that_agrees(ways: Mapping[str, Callable[[], Pipeline]], reference: Pipeline) -> tuple[Pipeline | None, str]:
    """The first of these ways to use the GPU that answers as the reference does, and why those before it did not."""
    expected, faults = _answers(reference), list[str]()
    for way, make in ways.items():
        try:
            pipeline = make()
            fault = _difference(_answers(pipeline), expected)
        except Exception as error:  # whatever a driver or a kernel raises
            fault = f"fails ({(str(error) or type(error).__name__).splitlines()[0]})"
        if not fault:
            return pipeline, f"using the GPU {way}: {'; '.join(faults)}" if faults else ""
        faults.append(f"{way}, the GPU {fault}")
    return None, f"using the CPU: {'; '.join(faults)}"


def capture_graphs(pipeline: Pipeline) -> None:
    settings, predictor = pipeline.settings, pipeline.predictor
    steps = settings.steps or predictor.spec.steps
    _, labelled = _answers(pipeline)
    view = next(iter(labelled.views.values()))
    for count in {steps, SAMPLE_STEPS if settings.samples and steps == 1 else steps}:
        predictor.capture(Observation((view,), None), settings.max_views, count)


def _answers(pipeline: Pipeline) -> tuple[Result, Result]:
    """The segmenter's and the completer's, in one step: over several, small differences grow into other shapes."""
    settings, frame = pipeline.settings, _two_blocks(left=50)
    pipeline.configure(settings.model_copy(update=PLAIN | {"steps": 1, "samples": 0}))
    answers = pipeline.complete(replace(frame, labels=None)), pipeline.complete(frame)
    _start_afresh(pipeline, settings)
    return answers


def _difference(answers: tuple[Result, Result], expected: tuple[Result, Result]) -> str:
    mask, expected_mask = answers[0].labels > 0, expected[0].labels > 0
    if (mask != expected_mask).sum() > MOST_CHANGED * (mask | expected_mask).sum():
        return "finds other objects than the CPU"
    for found, wanted in zip(answers[1].objects, expected[1].objects, strict=True):
        ours, theirs = found.mesh.vertices, wanted.mesh.vertices
        offset = max(cKDTree(a).query(b)[0].mean() for a, b in ((ours, theirs), (theirs, ours)))
        if not offset <= MOST_OFFSET_M:
            return f"gives shapes {1000 * offset:.0f} mm from the CPU's"
    return ""


def _start_afresh(pipeline: Pipeline, settings: PipelineSettings) -> None:
    frame = _two_blocks(left=50)
    pipeline.complete(replace(frame, labels=np.zeros_like(frame.labels)))  # nothing is left, and no id is used up
    pipeline.configure(settings)
    pipeline.reset()


def warm_up(pipeline: Pipeline) -> Result:
    """Leaves the pipeline empty. The result has objects, to warm up what follows the pipeline."""
    settings = pipeline.settings
    pipeline.configure(settings.model_copy(update=PLAIN))
    frame = _two_blocks(left=50)
    unlabelled = frame_from_cloud(frame.points.reshape(-1, 3))
    pipeline.complete(unlabelled)
    pipeline.update(unlabelled)
    pipeline.complete(frame)
    result = pipeline.update(_two_blocks(left=53))
    for found in result.objects:
        found.mesh.area()
    _start_afresh(pipeline, settings)
    return result


def _two_blocks(left: int) -> Frame:
    """They touch, on a table with a hole in its depth."""
    depth, labels = np.full((120, 160), 0.6, np.float32), np.zeros((120, 160), np.int32)
    for label in (1, 2):
        block = np.s_[40:80, left + 25 * (label - 1) : left + 25 * label]
        depth[block], labels[block] = 0.5 - 0.02 * label, label
    depth[95:110, 70:90] = 0
    return Frame(depth, Camera(160, 120, 200.0, 200.0, 80.0, 60.0), labels=labels)
