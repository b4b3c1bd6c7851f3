"""Poses proposed by the denoiser, for all the bodies at once."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

from ff_ros.assembly.bodies import Body
from ff_ros.assembly.denoiser import Denoiser
from ff_ros.assembly.encoder import farthest_points
from ff_ros.assembly.matching import sift
from ff_ros.geometry.transforms import from_xyzw, rigid

_STEPS = 20
_SAMPLES = 8
COLD = 0.3  # the temperature of a single best guess
_MOST_BODIES = 20  # attention across all points is quadratic, and no training puzzle has more


def standardise(clouds: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, int]:
    """Clouds (pieces, points, 3) centred and scaled; their centres; that scale; and the anchor, the largest.

    None of it needs the assembled object, so training and inference do the same.
    """
    centres = clouds.mean(1)
    centred = clouds - centres[:, None]
    squared_radii = np.square(centred).sum(2).mean(1)
    scale = float(np.sqrt(squared_radii.sum()))
    return centred / scale, centres, scale, int(squared_radii.argmax())


def denoise(denoiser: Denoiser, clouds: Sequence[np.ndarray], temperatures: Sequence[float], seed: int) -> np.ndarray:
    """(samples, pieces, 4, 4): the anchor's frame from each cloud's."""
    count = denoiser.encoder.spec.points
    centred, centres, scale, anchor = standardise(np.array([farthest_points(cloud, count) for cloud in clouds]))
    device, generator = denoiser.anchor_flag.device, torch.Generator().manual_seed(seed)
    anchors = torch.arange(len(clouds), device=device) == anchor
    samples = denoiser.sample(
        torch.from_numpy(centred).to(device), anchors, torch.tensor(temperatures), _STEPS, generator
    )
    poses = [
        [from_xyzw(pose[3:], pose[:3] * scale + centres[anchor]) for pose in each] for each in samples.cpu().numpy()
    ]
    return np.array(poses) @ np.array([rigid(np.eye(3), -centre) for centre in centres])


class DiffusionProposer:
    """Bodies are shown without their inner surfaces, so each round is a new puzzle with fewer pieces."""

    def __init__(self, denoiser: Callable[[], Denoiser], seed: int) -> None:
        self.denoiser, self.seed = denoiser, seed

    def __call__(self, bodies: Sequence[Body], number: int) -> Iterator[tuple[Body, Body, np.ndarray]]:
        bodies = bodies[:_MOST_BODIES]
        samples = denoise(self.denoiser(), [body.exposed for body in bodies], [1.0] * _SAMPLES, self.seed + number)
        for f, fixed in enumerate(bodies):
            for m, moving in enumerate(bodies[f + 1 :], f + 1):
                error = 0.05 * np.sqrt(moving.area) / max(moving.spacing, fixed.spacing)
                yield moving, fixed, sift(moving, fixed, np.linalg.inv(samples[:, f]) @ samples[:, m], max(error, 2), 1)

    def guess(self, bodies: Sequence[Body]) -> np.ndarray:
        """The first body's frame from each of the largest bodies'."""
        poses = denoise(self.denoiser(), [body.exposed for body in bodies[:_MOST_BODIES]], [COLD], self.seed)[0]
        return np.linalg.inv(poses[0]) @ poses
