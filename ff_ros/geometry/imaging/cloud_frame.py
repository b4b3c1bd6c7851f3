"""Point clouds, in any axes, as the depth image of a camera at the sensor's origin."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import rq

from ff_ros.errors import InputError
from ff_ros.geometry.camera import Camera
from ff_ros.geometry.conversions import arrays_of_open3d, is_open3d
from ff_ros.geometry.frame import Frame, check_in_metres
from ff_ros.geometry.imaging.splat import splat
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import axes_about, rigid, unit
from ff_ros.limits import FARTHEST_M, check_point_count

WIDEST = np.tan(np.radians(60))  # of the virtual camera's half angle
LARGEST_SIDE = 960  # pixels
NEAREST_M = 0.01  # drivers put invalid points at the origin
IN_VIEW_COSINE = 0.5  # of that angle
ALONG_AXIS_COSINE, ALONG_AXIS_FRACTION = 0.6, 0.98  # with so many rays this near an axis, the sensor looks along it
DENSITY_PERCENTILE = 60  # a little above the median, since cells on a cloud's outline are partly empty
FIT_PIXELS = 400  # a pinhole camera is fitted to so many of an organised cloud's points
# A sensor cannot measure points behind others. From the true viewpoint, about 1% seem to be, along outlines.
MOST_HIDDEN = 0.025
HIDDEN_BEYOND = 1.05  # of the depth in front


def frame_from_cloud(
    points: Any, colors: np.ndarray | None = None, viewpoint: tuple[float, ...] = (), depth_scale: float = 0.0
) -> Frame:
    """`points` is (count, 3), (height, width, 3) if organised, or an Open3D cloud or mesh.

    `colors` is uint8 RGB of the same shape. `viewpoint` is the sensor's position in metres, if not the origin.
    `depth_scale` is the metres in one unit, if not 1.
    """
    if is_open3d(points):
        arrays = arrays_of_open3d(points)
        points, colors = arrays.points, arrays.colors if colors is None else colors
    points = np.asarray(points)
    if points.ndim not in (2, 3) or points.shape[-1] != 3:
        raise InputError(f"points must be (count, 3) or (height, width, 3), not {points.shape}")
    check_point_count(points.size // 3)
    if points.size == 0:
        raise InputError("the cloud is empty")
    with np.errstate(invalid="ignore", over="ignore"):
        frame = _frame_of(points * depth_scale if depth_scale else points, colors, tuple(viewpoint))
    return replace(frame, assumed_unit=0.0 if depth_scale else 1.0)


def _frame_of(points: np.ndarray, colors: np.ndarray | None, viewpoint: tuple[float, ...]) -> Frame:
    origin = np.array(viewpoint or (0, 0, 0), float)
    rays, valid = _seen_from(points, origin)
    if points.ndim == 2:
        return _splatted_frame(rays, valid, colors, origin)
    pinhole = _pinhole_of(rays, valid)
    if pinhole is None and not viewpoint and (centre := _centre_of_projection(rays, valid)) is not None:
        moved_rays, moved_valid = _seen_from(points, centre)
        if pinhole := _pinhole_of(moved_rays, moved_valid):
            rays, valid, origin = moved_rays, moved_valid, centre
    if pinhole is None:
        return _splatted_frame(rays, valid, colors, origin)
    camera, axes = pinhole
    depth = np.where(valid, rays @ axes[:, 2].astype(np.float32), 0)
    return Frame(depth, camera, colors, sensor_from_optical=rigid(axes, origin))


def _seen_from(points: np.ndarray, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """float32 points relative to `origin`, and which of them are measurements."""
    rays = (points - origin if origin.any() else points).astype(np.float32, copy=False)
    squared = np.einsum("...i,...i", rays, rays)
    valid = (squared > NEAREST_M**2) & (points.any(-1) if origin.any() else True)
    check_in_metres(np.sqrt(at_most(squared[valid], 4000)))
    valid &= squared < FARTHEST_M**2
    if not valid.any():
        raise InputError("the cloud has no valid points: all are NaN, infinite or at the origin")
    return rays, valid


def _splatted_frame(rays: np.ndarray, valid: np.ndarray, colors: np.ndarray | None, origin: np.ndarray) -> Frame:
    kept = np.flatnonzero(valid)
    rays = rays.reshape(-1, 3).take(kept, axis=0)
    camera, axes = _virtual_camera(at_most(rays, 600_000))
    optical = rays @ axes.astype(np.float32)
    depth, source = splat(optical, camera)
    color = None if colors is None else colors.reshape(-1, 3).take(kept[source], axis=0)
    notes = _viewpoint_notes(at_most(optical, 4000), depth, camera, origin)
    return Frame(depth, camera, color, sensor_from_optical=rigid(axes, origin), splatted=True, notes=notes)


def _viewpoint_notes(optical: np.ndarray, depth: np.ndarray, camera: Camera, origin: np.ndarray) -> tuple[str, ...]:
    """Whether a sensor at `origin` could have measured these points, which `depth` was drawn from."""
    rows, columns, in_view = camera.pixels_of(optical)
    around = [
        depth[(rows + down).clip(0, camera.height - 1), (columns + right).clip(0, camera.width - 1)]
        for down, right in ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))
    ]
    hidden = (optical[:, 2] > HIDDEN_BEYOND * np.max(around, axis=0))[in_view]
    if not len(hidden) or hidden.mean() <= MOST_HIDDEN:
        return ()
    place = ", ".join(f"{value:.3g}" for value in origin)
    return (
        f"seen from ({place}), {hidden.mean():.0%} of the cloud lies behind the rest, so one sensor there did not"
        " measure it, and shapes will be wrong. Set viewpoint to the sensor's place, or sensor_frame to its TF frame",
    )


def _pixel_sample(valid: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Rows and columns of some valid pixels, or None if they are too few to fit a camera to."""
    chosen = at_most(np.flatnonzero(valid), FIT_PIXELS)
    if min(valid.shape) < 8 or len(chosen) < 30:
        return None
    return np.divmod(chosen, valid.shape[1])


def _fit_projection(points: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The direct linear transform: the (3, k) matrix that takes (n, k) points to their pixels, and its eigenvalues."""
    scale = max(rows.max(), columns.max())
    u, v = columns[:, None] / scale, rows[:, None] / scale
    system = np.block([[points, 0 * points, -u * points], [0 * points, points, -v * points]])
    values, vectors = np.linalg.eigh(system.T @ system)
    return np.diag([scale, scale, 1]) @ vectors[:, 0].reshape(3, -1), values


def _centre_of_projection(points: np.ndarray, valid: np.ndarray) -> np.ndarray | None:
    """Where the camera of an organised cloud stood, if its points tell: those of one plane do not."""
    if (pixels := _pixel_sample(valid)) is None:
        return None
    sample = points[pixels].astype(float)
    middle = sample.mean(0)
    projection, values = _fit_projection(np.column_stack([sample - middle, np.ones(len(sample))]), *pixels)
    is_unique = values[1] > max(100 * values[0], 1e-9 * values[-1])
    if not is_unique or np.linalg.cond(projection[:, :3]) > 1e8:
        return None
    return middle - np.linalg.solve(projection[:, :3], projection[:, 3])


def _pinhole_of(points: np.ndarray, valid: np.ndarray) -> tuple[Camera, np.ndarray] | None:
    """The camera at the origin, and its axes, that put an organised cloud's points on their own pixels."""
    if (pixels := _pixel_sample(valid)) is None:
        return None
    rays = unit(points[pixels].astype(float))
    projection, _ = _fit_projection(rays, *pixels)
    intrinsics, rotation = rq(projection * np.sign(projection[2] @ rays.mean(0)))
    signs = np.sign(np.diag(intrinsics))
    if not signs.all():
        return None
    (fx, _, cx), (_, fy, cy), _ = (intrinsics * signs / abs(intrinsics[2, 2])).tolist()
    camera, axes = Camera(valid.shape[1], valid.shape[0], fx, fy, cx, cy), rotation.T * signs
    error = unit(camera.points_at(*pixels, np.ones(len(rays)))) - rays @ axes
    fits = np.percentile(np.linalg.norm(error, axis=1), 95) < min(0.6 / camera.fx, 0.002)  # radians
    return (camera, axes) if fits and np.linalg.det(axes) > 0 else None


def _virtual_camera(points: np.ndarray) -> tuple[Camera, np.ndarray]:
    """A camera with pixels about as far apart as the points (n, 3) are, and its axes."""
    axes = _axes_facing(unit(at_most(points, 4000).astype(float)))
    local = axes.T.astype(np.float32) @ points.T
    ahead = local[:, np.abs(local[:2]).max(0) <= WIDEST * local[2]]
    slopes = ahead[:2] / ahead[2]
    low, span = slopes.min(1), np.maximum(np.ptp(slopes, axis=1), 0.01)
    focal = _dense_focal(slopes - low[:, None], float(span.max()))
    width, height = (np.ceil(span * focal).astype(int) + 1).tolist()
    return Camera(width, height, focal, focal, *(-low * focal).tolist()), axes


def _axes_facing(rays: np.ndarray) -> np.ndarray:
    """The optical axes, as columns, of an upright camera that has most of the unit rays (n, 3) in view."""
    candidates = np.vstack([unit(rays.mean(0)), at_most(rays, 64)])
    covered = rays @ candidates.T > IN_VIEW_COSINE
    forward = unit(rays[covered[:, covered.sum(0).argmax()]].mean(0))
    nearest = np.abs(forward).argmax()
    # Looking along a frame's axis, as sensors do, keeps its rows and columns on ours.
    if (rays[:, nearest] * np.sign(forward[nearest]) > ALONG_AXIS_COSINE).mean() > ALONG_AXIS_FRACTION:
        forward = np.eye(3)[nearest] * np.sign(forward[nearest])
    return axes_about(forward, (0, np.sign(forward[2]), 0) if nearest == 2 else (0, 0, -1))


def _dense_focal(slopes: np.ndarray, span: float) -> float:
    """Pixels hold about one point each, where the points are typically dense."""
    side = int(np.clip(np.sqrt(slopes.shape[1]) / 6, 2, 128))
    column, row = (slopes * (0.999 * side / span)).astype(int)
    counts = np.bincount(row * side + column)
    per_cell = np.percentile(counts[counts > 0], DENSITY_PERCENTILE)
    return float(np.clip(side * np.sqrt(per_cell), 16, LARGEST_SIDE) / span)
