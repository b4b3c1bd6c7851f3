"""Poses that lay a face of one body on a face of the same size on another, corner to corner."""

import numpy as np

from ff_ros.assembly.surface.faces import LENGTH, LONG_AXIS, WIDTH

_SIZE_TOLERANCE = 0.1  # of a face's length or width
_LEAST_TOLERANCE = 2.0  # spacings
_ROUND = 0.75  # a face whose width is more than this fraction of its length has no long axis to go by


def match_faces(moving: np.ndarray, fixed: np.ndarray, spacing: float, most_pairs: int) -> np.ndarray:
    """Poses (n, 4, 4; fixed from moving) for the pairs of faces that are most alike, each way round."""
    sizes, other_sizes = moving[:, None, [LENGTH, WIDTH]], fixed[:, [LENGTH, WIDTH]]
    tolerances = _LEAST_TOLERANCE * spacing + _SIZE_TOLERANCE * np.maximum(sizes, other_sizes)
    differences = (np.abs(sizes - other_sizes) / tolerances).max(2)
    pairs = np.argwhere(differences < 1)
    own, other = pairs[np.argsort(differences[differences < 1], kind="stable")[:most_pairs]].T

    is_round = moving[own, WIDTH] > _ROUND * moving[own, LENGTH]
    pair, quarter = np.nonzero(is_round[:, None] | (np.arange(4) % 2 == 0))
    rotations = _FACING_ROTATIONS[quarter]
    return _body_from_face(fixed[other[pair]]) @ rotations @ np.linalg.inv(_body_from_face(moving[own[pair]]))


def _body_from_face(faces: np.ndarray) -> np.ndarray:
    """(n, 4, 4), with x along each face and z its normal."""
    x, z = faces[:, LONG_AXIS : LONG_AXIS + 3], faces[:, 3:6]
    poses = np.tile(np.eye(4), (len(faces), 1, 1))
    poses[:, :3] = np.stack([x, np.cross(z, x), z, faces[:, :3]], 2)
    return poses


# A face's frame turned over, at each quarter turn about its normal.
_FACING_ROTATIONS = np.array(
    [[[c, s, 0, 0], [s, -c, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1]] for c, s in ((1, 0), (0, 1), (-1, 0), (0, -1))], float
)
