"""A few throwaway frames, so that compiling and graph capture do not delay a real one."""

from dataclasses import replace

import numpy as np

from ff_ros.geometry.camera import Camera
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.cloud_frame import frame_from_cloud
from ff_ros.pipeline import Pipeline
from ff_ros.result import Result


def warm_up(pipeline: Pipeline) -> Result:
    """Leaves the pipeline empty. The result has objects, to warm up what follows the pipeline."""
    settings = pipeline.settings
    pipeline.configure(settings.model_copy(update={"prompt": "", "workspace": ()}))
    frame = _two_blocks(left=50)
    unlabelled = frame_from_cloud(frame.points.reshape(-1, 3))
    pipeline.complete(unlabelled)
    pipeline.update(unlabelled)
    pipeline.complete(frame)
    result = pipeline.update(_two_blocks(left=53))
    for found in result.objects:
        found.mesh.area()
    pipeline.complete(replace(frame, labels=np.zeros_like(frame.labels)))  # nothing is left, and no id is used up
    pipeline.configure(settings)
    pipeline.reset()
    return result


def _two_blocks(left: int) -> Frame:
    """They touch, on a table with a hole in its depth."""
    depth, labels = np.full((120, 160), 0.6, np.float32), np.zeros((120, 160), np.int32)
    for label in (1, 2):
        block = np.s_[40:80, left + 25 * (label - 1) : left + 25 * label]
        depth[block], labels[block] = 0.5 - 0.02 * label, label
    depth[95:110, 70:90] = 0
    return Frame(depth, Camera(160, 120, 200.0, 200.0, 80.0, 60.0), labels=labels)
