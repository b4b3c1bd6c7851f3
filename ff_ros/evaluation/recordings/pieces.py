"""Evaluating assembly on a recording of clouds whose `instance` field tells the pieces apart."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ff_ros.assembly import Assembler, Assembly, Fragment
from ff_ros.assembly.change import have_changed
from ff_ros.assembly.settings import AssemblyNodeSettings
from ff_ros.errors import InputError
from ff_ros.evaluation.assembly import score_poses
from ff_ros.evaluation.recordings.completion import Evaluation
from ff_ros.evaluation.tally import Means
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import apply, rigid
from ff_ros.io.bags.bag import Bag, message_of
from ff_ros.io.files.frames import read_json
from ff_ros.io.fragments import fragments_of_cloud
from ff_ros.io.ros.clouds import decode_cloud
from ff_ros.runtime.drops import Drops
from ff_ros.simulation.fractures.scans import Puzzle


def read_true_poses(path: Path) -> dict[str, np.ndarray]:
    """By instance id, each piece's motion from where the recording has it to its place in the whole."""
    try:
        return {
            str(int(entry["instance"])): np.reshape(entry["pose"], (4, 4)).astype(float) for entry in read_json(path)
        }
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} must list an instance and a 4x4 pose for each piece ({error})") from error


def evaluate_pieces(
    bag: Bag, topic: str, truth: Mapping[str, np.ndarray], settings: AssemblyNodeSettings
) -> Evaluation:
    """Solves whenever the pieces change."""
    assembler, means, drops = Assembler(settings), Means(), Drops()
    solved: list[Fragment] = []
    spacing = 0.0
    for record in (heard for heard in bag.records() if heard.topic == topic):
        try:
            pieces = fragments_of_cloud(decode_cloud(message_of(record)), settings)
            if have_changed(solved, pieces, settings.min_change, spacing):
                assembly = assembler(pieces)
                solved, spacing = pieces, assembly.spacing
                joined = (len(assembly.placements) - len(assembly.groups)) / max(len(pieces) - 1, 1)
                figures = {"pieces": len(pieces), "joined": joined, "seconds": assembly.seconds}
                means.add("assembled", figures | against_truth(pieces, assembly, truth))
        except InputError as error:
            drops.add(str(error))
    notes = [*bag.damage.values(), *(f"{count} dropped: {reason}" for reason, count in drops.counts.items())]
    metrics = {
        "topics": {"fragments": topic},
        "assembly": means.summary(),
        "drops": drops.counts,
        "damage": list(bag.damage.values()),
        "notes": notes,
        "settings": settings.model_dump(),
    }
    return Evaluation(metrics | ({} if solved else {"error": f"no message on {topic} could be assembled"}))


def against_truth(pieces: Sequence[Fragment], assembly: Assembly, truth: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Scores over the pieces that have a true pose. They are defined for centred pieces of an object of length 1."""
    known = [piece for piece in pieces if piece.name in truth and piece.name in assembly.placements]
    if len(known) < 2:
        return {}
    samples = [at_most(piece.points, 1000) for piece in known]
    whole = np.concatenate([apply(truth[piece.name], at) for piece, at in zip(known, samples, strict=True)])
    length = np.ptp(whole, axis=0).max()

    def normalised(poses: list[np.ndarray]) -> np.ndarray:
        return np.array(
            [rigid(pose[:3, :3], apply(pose, at.mean(0)) / length) for pose, at in zip(poses, samples, strict=True)]
        )

    true_poses = normalised([truth[piece.name] for piece in known])
    puzzle = Puzzle([((at - at.mean(0)) / length, None) for at in samples], true_poses, np.zeros(len(known), int))
    placements = [assembly.placements[piece.name] for piece in known]
    score = score_poses(
        puzzle,
        normalised([placement.pose for placement in placements]),
        np.array([placement.group for placement in placements]),
    )
    figures = {"strict": score.strict, "part_accuracy": score.part_accuracy}
    figures["join_precision"] = score.right_joins / score.claimed_joins if score.claimed_joins else np.nan
    return {name: value for name, value in figures.items() if np.isfinite(value)}
