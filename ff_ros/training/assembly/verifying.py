"""Training the verifier: first solve puzzles to gather examples, then learn from them."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from ff_ros.assembly.denoiser.proposer import DiffusionProposer
from ff_ros.assembly.fit.evidence import FEATURES
from ff_ros.assembly.fit.verifier import Verifier
from ff_ros.assembly.merge.agglomeration import Proposer
from ff_ros.assembly.models import (
    Preset,
    read_breaks,
    read_denoiser,
    read_normals,
    read_verifier,
    writer_after,
)
from ff_ros.assembly.search.matching import GeometricProposer
from ff_ros.assembly.surface.patches import FEATURES as PATCH_FEATURES
from ff_ros.assembly.surface.samples import Estimators
from ff_ros.simulation.fractures.scans import PieceSource, random_crate, random_puzzle, simulated_pieces
from ff_ros.training.assembly.examples import ExampleMaker, random_batches
from ff_ros.training.assembly.joins import labelled_joins
from ff_ros.training.loop import train
from ff_ros.training.plan import TrainingPlan

_DENOISER_FRACTION = 0.08  # its wrong poses are wrong in other ways than geometry's, and the verifier must know both
_CRATE_FRACTION = 0.3  # of the simulated puzzles
_MISLED_FRACTION, _MISLEADING = 0.25, 0.35  # of the puzzles; and the spread of the bias on their patches' features
_JITTER = 0.14  # added to the features, so that no verdict rests on a detail that real scans would change


def join_maker(source: PieceSource) -> ExampleMaker:
    normals, breaks, denoiser = read_normals(), read_breaks(), read_denoiser()

    def make(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        is_crate = source is simulated_pieces and rng.random() < _CRATE_FRACTION
        puzzle = random_crate(rng) if is_crate else random_puzzle(rng, source)
        seed = int(rng.integers(2**31))
        proposer: Proposer = GeometricProposer(0.7, seed)
        if rng.random() < _DENOISER_FRACTION:
            proposer = DiffusionProposer(denoiser, 1.0, seed)
        # Unfamiliar material misleads the break network, so the verifier must not lean on it alone.
        bias = rng.normal(size=PATCH_FEATURES).astype(np.float32) * _MISLEADING * (rng.random() < _MISLED_FRACTION)
        estimators = Estimators(normals.estimate, lambda features: breaks.estimate(features + bias))
        return labelled_joins(puzzle, estimators, proposer, seed)

    return make


def verifying_loss(verifier: Any, batch: tuple[Tensor, Tensor], _progress: float) -> Tensor:
    tokens, labels = (tensor.to(verifier.head.weight.device) for tensor in batch)
    figures = tokens[..., 2:]  # the first two are flags
    figures += _JITTER * (torch.randn_like(figures) + torch.randn_like(figures[:, :1]))  # each token's own, and shared
    return binary_cross_entropy_with_logits(verifier(tokens), labels)


def train_verifier(
    preset: Preset, tokens: Tensor, labels: Tensor, batch: int, plan: TrainingPlan, start: Path | None = None
) -> None:
    """From scratch, or from the verifier in `start`."""
    verifier = Verifier(preset.verifier) if start is None else _reading_all_features(read_verifier(start))
    save = writer_after(start, verifier, plan.out)
    train(verifier, partial(random_batches, tokens, labels, batch), verifying_loss, save, plan)


def _reading_all_features(verifier: Verifier) -> Verifier:
    """The same verdicts, with a weight of zero for each feature that it did not read."""
    weights = verifier.state_dict()
    weights["embed.0.weight"] = pad(weights["embed.0.weight"], (0, FEATURES - verifier.spec.features))
    widened = Verifier(replace(verifier.spec, features=FEATURES))
    widened.load_state_dict(weights)
    return widened
