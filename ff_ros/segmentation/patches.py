"""A frame's objects in small pieces, the evidence that two pieces are one object, and the masks that follow."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from ff_ros.segmentation.clustering import Clusters, clustered

FEWEST_PIXELS = 30  # of the network's
SMALLEST = 4  # times the depth's tolerance, across: smaller bumps come and go with the noise
LEAST_FOREGROUND = 0.55  # a mask's mean probability of being an object's
SCORE_WEIGHTS = np.array([-6.86, 0.38, -0.41, -1.07, 0.26])  # a logistic regression, on simulated scenes


@dataclass(frozen=True, eq=False)
class Patches:
    """Patches are numbered from 1, and index every array. Entry 0 stands for no patch, and is never read."""

    image: np.ndarray  # (height, width) int32: each pixel's patch, at the frame's working resolution
    log_odds: np.ndarray  # (count, count), symmetric: that two patches are one object
    weight: np.ndarray  # (count, count): about how many pairs of pixels say so; 0 for patches that are far apart
    pixels: np.ndarray  # (count,), at the network's resolution
    area: np.ndarray  # (count,), in squares of the depth's tolerance
    foreground: np.ndarray  # (count,): the probability that a patch is an object's at all

    @property
    def count(self) -> int:
        """Of the patches, with entry 0."""
        return len(self.pixels)

    def joined(self, pairs: np.ndarray, log_odds: float, weight: float) -> "Patches":
        """With other evidence for `pairs` (count, count) in place of the network's. They share its weight."""
        return replace(
            self,
            log_odds=np.where(pairs, np.float32(log_odds), self.log_odds),
            weight=self.weight + pairs * np.float32(2 * weight / np.count_nonzero(pairs)),
        )

    def grouped(self) -> tuple[np.ndarray, dict[int, float]]:
        """Each patch's mask (count,), numbered from 1 and 0 for none, and each mask's score."""
        clusters = clustered(self.log_odds, self.weight, self.pixels)
        pixels, area, foreground = self._totals(clusters)
        kept = np.flatnonzero((pixels >= FEWEST_PIXELS) & (area >= SMALLEST**2) & (foreground >= LEAST_FOREGROUND))
        labels = np.zeros(self.count, np.int32)
        labels[kept] = np.arange(1, len(kept) + 1)
        scores = expit(self.score_features(clusters)[kept] @ SCORE_WEIGHTS)
        return labels[clusters.of_patch], dict(enumerate(scores.tolist(), 1))

    def score_features(self, clusters: Clusters) -> np.ndarray:
        """(count, 5): what says whether each cluster is one whole object."""
        pixels, _, foreground = self._totals(clusters)
        doubts = np.log(np.stack([clusters.foreign, clusters.missing]) + 0.01)
        return np.stack([np.ones(self.count), logit(foreground.clip(0.01, 0.99)), *doubts, np.log1p(pixels)], 1)

    def _totals(self, clusters: Clusters) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each cluster's pixels, area and mean foreground."""
        pixels, area, foreground = (
            np.bincount(clusters.of_patch[1:], values[1:], self.count)
            for values in (self.pixels, self.area, self.pixels * self.foreground)
        )
        return pixels, area, foreground / pixels.clip(1)
