"""Training the network that tells break from skin."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ff_ros.assembly.models import Preset, read_breaks, writer_after
from ff_ros.assembly.surface.break_network import BreakNetwork
from ff_ros.assembly.surface.columns import BREAK
from ff_ros.assembly.surface.density import cluster_means
from ff_ros.assembly.surface.normal_network import NormalNetwork
from ff_ros.assembly.surface.samples import Estimators, prepare_surfaces
from ff_ros.geometry.transforms import apply
from ff_ros.simulation.fractures.breaking import IS_BREAK
from ff_ros.simulation.fractures.scans import PieceSource, random_point_count, random_scanner, scan, scan_of
from ff_ros.training.assembly.examples import random_batches
from ff_ros.training.loop import train
from ff_ros.training.plan import TrainingPlan

_PIECES = 4  # of each object: more objects teach more than more pieces
_PATCHES = 200  # of each piece
_MOST_SAMPLES = 12_000  # of each piece
_JITTER = 0.1  # added to the features, so that no answer rests on a detail that real scans would change


def labelled_patches(
    source: PieceSource, normals: NormalNetwork, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Some patches of one object: features (pieces, patches, FEATURES), and the fraction of each that is break."""
    pieces, spacing = source(rng, 14, random_point_count(rng))
    examples = [_of_piece(pieces[index], spacing, normals, rng) for index in rng.permutation(len(pieces))[:_PIECES]]
    features, labels = map(np.stack, zip(*examples, strict=True))
    return features, labels


def _of_piece(
    piece: np.ndarray, spacing: float, normals: NormalNetwork, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    scanner = random_scanner(rng)
    rows = scan(piece, scanner, spacing, rng)
    features = []

    def numbered(described: np.ndarray) -> np.ndarray:
        """In place of a probability, each sample gets the number of its patch."""
        features.append(described)
        return np.arange(len(described))

    scans = [scan_of(rows, scanner)]
    budget = round(min(len(rows), _MOST_SAMPLES) * rng.uniform(0.4, 1.5))
    surfaces, (piece_from_input,), length = prepare_surfaces(scans, budget, Estimators(normals.estimate, numbered))
    tree = cKDTree(apply(piece_from_input, rows[:, :3] / length), balanced_tree=False)
    flags = rows[tree.query(surfaces.samples[:, :3])[1], IS_BREAK]
    fractions = cluster_means(flags[:, None], surfaces.samples[:, BREAK].astype(int))[:, 0]
    chosen = np.resize(rng.permutation(len(fractions)), _PATCHES)
    return features[0][chosen], fractions[chosen]


def break_loss(network: Any, batch: tuple[Tensor, Tensor], _progress: float) -> Tensor:
    features, labels = (tensor.to(network.embed.weight.device) for tensor in batch)
    noise = torch.randn_like(features) + torch.randn_like(features[:, :1])
    return binary_cross_entropy_with_logits(network(features + _JITTER * noise), labels.expand(2, -1, -1))


def train_breaks(
    preset: Preset, features: Tensor, labels: Tensor, batch: int, plan: TrainingPlan, start: Path | None = None
) -> None:
    network = BreakNetwork(preset.breaks) if start is None else read_breaks(start)
    batches = partial(random_batches, features, labels, batch)
    train(network, batches, break_loss, writer_after(start, network, plan.out), plan)
