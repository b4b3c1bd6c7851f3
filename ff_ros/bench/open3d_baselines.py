"""The usual recipes in Open3D, which the benchmark times beside ours. Open3D is an optional install."""

import importlib.util
from itertools import combinations
from typing import Any

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from ff_ros.geometry.frame import Frame
from ff_ros.runtime.pretrained import optional
from ff_ros.simulation.fractures.scans import Puzzle

VOXEL = 0.015  # of a broken object's length
TABLE_VOXELS_M = (0.005, 0.003)  # what its users would choose, and the spacing of our clouds
SMALLEST_M2 = 0.0009  # of a cluster


def have_open3d() -> bool:
    return importlib.util.find_spec("open3d") is not None


def _cloud(points: np.ndarray, normals: np.ndarray | None = None) -> Any:
    open3d = optional("open3d")
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points.astype(float)))
    if normals is not None:
        cloud.normals = open3d.utility.Vector3dVector(normals.astype(float))
    return cloud


def hulls_of(frame: Frame, voxel: float) -> list[Any]:
    """Plane removal, clustering and convex hulls, on voxels of that side in metres."""
    cloud = _cloud(frame.camera.unproject(frame.depth)[(frame.depth > 0) & (frame.depth < 3)]).voxel_down_sample(voxel)
    rest = cloud.select_by_index(cloud.segment_plane(0.008, 3, 200)[1], invert=True)
    clusters = np.asarray(rest.cluster_dbscan(0.012, 10))
    kept = np.flatnonzero(np.bincount(clusters + 1)[1:] * voxel**2 > SMALLEST_M2)
    return [
        rest.select_by_index(np.flatnonzero(clusters == cluster).tolist()).compute_convex_hull() for cluster in kept
    ]


def registered_poses(puzzle: Puzzle) -> np.ndarray:
    """FPFH, RANSAC and ICP on every pair, one piece turned inside out; then the tree of the largest overlaps."""
    open3d, count = optional("open3d"), len(puzzle.clouds)
    registration = open3d.pipelines.registration
    open3d.utility.random.seed(0)

    def described(piece: int, facing: int) -> tuple[Any, Any]:
        points, normals = puzzle.clouds[piece]
        assert normals is not None
        cloud = _cloud(points, facing * normals).voxel_down_sample(VOXEL).normalize_normals()
        return cloud, registration.compute_fpfh_feature(cloud, open3d.geometry.KDTreeSearchParamHybrid(5 * VOXEL, 100))

    sources, targets = ([described(piece, facing) for piece in range(count)] for facing in (-1, 1))
    checks = [
        registration.CorrespondenceCheckerBasedOnEdgeLength(0.9),
        registration.CorrespondenceCheckerBasedOnDistance(1.5 * VOXEL),
    ]
    costs, first_from_second = np.zeros((count, count)), dict[tuple[int, int], np.ndarray]()
    for a, b in combinations(range(count), 2):
        (source, source_features), (target, target_features) = sources[b], targets[a]
        rough = registration.registration_ransac_based_on_feature_matching(
            source, target, source_features, target_features, False, 1.5 * VOXEL, checkers=checks
        )
        fine = registration.registration_icp(
            source, target, VOXEL, rough.transformation, registration.TransformationEstimationPointToPlane()
        )
        costs[a, b] = 1 / (1 + len(fine.correspondence_set))
        first_from_second |= {(a, b): fine.transformation, (b, a): np.linalg.inv(fine.transformation)}
    order, parents = breadth_first_order(minimum_spanning_tree(costs), 0, directed=False)
    poses = np.tile(np.eye(4), (count, 1, 1))
    for piece in order[1:]:
        poses[piece] = poses[parents[piece]] @ first_from_second[parents[piece], piece]
    return poses
