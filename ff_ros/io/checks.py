"""Input that can be decoded, but is unlikely to mean what it says.

The node's diagnostics, `ff_ros complete`, `ff_ros eval` and `ff_ros doctor` all show these same notes.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from ff_ros.geometry.camera import Camera
from ff_ros.geometry.frame import Frame

if TYPE_CHECKING:
    from ff_ros.result import Result

OFF_CENTRE = 0.15  # of the image's size; the principal points of real cameras lie within 0.05 of the middle
FIELD_OF_VIEW_DEG = (3, 150)
USUAL_RANGE_M = (0.1, 3.0)  # a camera that guides an arm has some of its depth within this
# A table's worth of objects, read in a unit four or ten times too large, is at least this far and this large.
ENLARGED_RANGE_M, ENLARGED_SIZE_M = 1.5, 0.35
SAMPLE_STEP = 8  # pixels


def calibration_notes(camera: Camera) -> list[str]:
    """For the whole sensor, before any region of interest is cut from it."""
    notes = []
    if max(abs(camera.cx / camera.width - 0.5), abs(camera.cy / camera.height - 0.5)) > OFF_CENTRE:
        notes.append(
            f"the calibration puts the centre of the {camera.width}x{camera.height} image at ({camera.cx:.0f},"
            f" {camera.cy:.0f}). Unless the image was cropped, it is for another size, and shapes will be distorted"
        )
    degrees = math.degrees(2 * math.atan(camera.width / 2 / camera.fx))
    if not FIELD_OF_VIEW_DEG[0] < degrees < FIELD_OF_VIEW_DEG[1]:
        notes.append(f"the calibration's fx of {camera.fx:g} gives a view {degrees:.0f} degrees wide; fx is in pixels")
    return notes


def unit_notes(frame: Frame) -> list[str]:
    """Where only convention gave the unit, whether it puts the scene at an unlikely distance."""
    near, far = _range_of(frame)
    if not frame.assumed_unit or not far:
        return []
    if near > USUAL_RANGE_M[1]:
        return [f"nine tenths of the depth lies beyond {near:.1f} m. {_unit_advice(frame)}"]
    if far < USUAL_RANGE_M[0]:
        return [f"nine tenths of the depth lies within {far:.3f} m. {_unit_advice(frame)}"]
    return []


def result_notes(result: "Result") -> list[str]:
    """The frame's notes, and whether the objects look enlarged by a wrong unit."""
    frame, notes = result.frame, [*result.frame.notes, *result.notes]
    if not frame.assumed_unit or unit_notes(frame) or (near := _range_of(frame)[0]) < ENLARGED_RANGE_M:
        return notes
    if not result.objects:
        return [
            *notes,
            f"no object is found, and nine tenths of the depth lies beyond {near:.1f} m. {_unit_advice(frame)}",
        ]
    size = float(np.median([found.box.size.max() for found in result.objects]))
    if size > ENLARGED_SIZE_M:
        notes.append(f"the objects are about {size:.1f} m long, and over {near:.1f} m away. {_unit_advice(frame)}")
    return notes


def _range_of(frame: Frame) -> tuple[float, float]:
    """The 10th and 90th percentile of the depth in metres, or zeros."""
    sample = frame.depth[::SAMPLE_STEP, ::SAMPLE_STEP]
    valid = np.sort(sample[sample > 0])
    return (float(valid[len(valid) // 10]), float(valid[len(valid) * 9 // 10])) if len(valid) else (0.0, 0.0)


def _unit_advice(frame: Frame) -> str:
    return (
        f"One unit was taken as {frame.assumed_unit:g} m: set depth_scale to the true figure, such as 0.001 for"
        f" millimetres or 0.0001 for tenths of one. Setting it to {frame.assumed_unit:g} confirms the unit"
    )
