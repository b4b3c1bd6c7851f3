"""A moving camera's latency and pose error, from how well its frames agree with each other."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.visibility import DepthImage
from ff_ros.geometry.transform_tree import MissingTransform
from ff_ros.geometry.transforms import inverted
from ff_ros.segmentation.scope import allowed_pixels
from ff_ros.world.likelihood import compare
from ff_ros.world.noise import measured_noise
from ff_ros.world.registration import Pairing, register, twist_of
from ff_ros.world.snapshot import BACKGROUND, ROBOT, Snapshot
from ff_ros.world.surfels import Surfels

OFFSETS_S = np.linspace(-0.15, 0.15, 61)
WIDTH = 320
SURFELS = 1500
KEYFRAME_STEP = 0.03  # metres or radians
MOST_KEYFRAMES = 40
GAPS = (1, 3, 7)  # between the keyframes that are compared: latency shows where the speed has changed
LEAST_CONTRAST = 0.05  # of the score, between the best offset and the usual one
GATE_M = 0.03


@dataclass(frozen=True)
class PoseEstimate:
    stamp_offset: float | None  # to be added to the stamps; None where the motion does not show it
    pose_error: float  # as the setting means it, with that offset made good


@dataclass(frozen=True)
class _Keyframe:
    """In optical axes."""

    snapshot: Snapshot
    surfels: Surfels
    poses: np.ndarray  # world_from_optical for each of OFFSETS_S


def estimate_pose(frames: Iterable[Frame], pose_at: Callable[[float], np.ndarray]) -> PoseEstimate | None:
    """`pose_at` gives world_from_sensor at a stamp. None if the camera hardly moves."""
    keyframes = list(islice(_keyframes(frames, pose_at), MOST_KEYFRAMES))
    if len(keyframes) <= max(GAPS):
        return None
    pairs = [pair for gap in GAPS for pair in zip(keyframes, keyframes[gap:], strict=False)]
    scores = np.mean([_scores(*pair) for pair in pairs], axis=0)
    is_clear = scores.max() - np.median(scores) > LEAST_CONTRAST
    best = int(scores.argmax()) if is_clear else len(OFFSETS_S) // 2
    # Each of a pair's two poses has its error, and the farthest pairs share least of it.
    error = float(np.quantile([_disagreement(*pair, best) for pair in pairs], 0.9) / np.sqrt(2))
    return PoseEstimate(float(OFFSETS_S[best]) if is_clear else None, error)


def _keyframes(frames: Iterable[Frame], pose_at: Callable[[float], np.ndarray]) -> Iterable[_Keyframe]:
    last = None
    for frame in frames:
        pose = frame.world_from_optical
        if last is not None and np.linalg.norm(twist_of(pose @ inverted(last), pose[:3, 3])) < KEYFRAME_STEP:
            continue
        try:
            poses = np.array([pose_at(frame.stamp + offset) for offset in OFFSETS_S]) @ frame.sensor_from_optical
        except MissingTransform:  # at the recording's ends
            continue
        last, small = pose, frame.decimated(max(1, frame.camera.width // WIDTH))
        image = DepthImage(small.depth, small.camera, np.eye(4), measured_noise(small.depth, small.camera))
        snapshot = Snapshot.of(image, np.where(allowed_pixels(small), BACKGROUND, ROBOT).astype(np.int32))
        yield _Keyframe(snapshot, snapshot.background(SURFELS), poses)


def _scores(first: _Keyframe, second: _Keyframe) -> list[float]:
    motions = np.linalg.inv(second.poses) @ first.poses
    return [compare(first.surfels.transformed(motion), second.snapshot, is_object=False).score for motion in motions]


def _disagreement(first: _Keyframe, second: _Keyframe, offset: int) -> float:
    """How far the one must move to lie on the other, in metres at one metre."""
    start, image = inverted(second.poses[offset]) @ first.poses[offset], second.snapshot.image

    def pairings(motion: np.ndarray) -> list[Pairing]:
        return [Pairing(first.surfels.transformed(motion), image, second.snapshot.labels, (BACKGROUND, BACKGROUND))]

    found = register(pairings, start, image.eye, np.eye(6) / GATE_M**2, GATE_M)
    return float(np.linalg.norm(twist_of(found @ inverted(start), image.eye)))
