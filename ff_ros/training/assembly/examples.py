"""Labelled examples that take a puzzle each to make, and so are kept on disk."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file, save
from torch import Tensor
from tqdm import tqdm

from ff_ros.runtime.atomic import replacing
from ff_ros.training.loop import Seed

ExampleMaker = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]  # one puzzle's inputs and labels


def gather(make: ExampleMaker, kind: str, puzzles: int, folder: Path, seed: int, workers: int) -> tuple[Tensor, Tensor]:
    """Inputs and labels. A later run makes only those of the puzzles that `folder` lacks under the name `kind`."""

    def examples_of(number: int) -> dict[str, np.ndarray]:
        path = folder / f"{seed}_{number}" / f"{kind}.safetensors"
        if not path.exists():
            inputs, labels = make(np.random.default_rng((seed, number)))
            # safetensors writes the memory as it lies, and reads it back row by row.
            arrays = {"inputs": inputs.astype(np.float16, order="C"), "labels": labels.astype(np.float16, order="C")}
            with replacing(path) as draft:
                draft.write_bytes(save(arrays))
        return load_file(path)

    with ThreadPoolExecutor(max(workers, 1)) as pool:
        found = list(tqdm(pool.map(examples_of, range(puzzles)), "making examples", puzzles, mininterval=2))
    inputs, labels = (
        torch.from_numpy(np.concatenate([arrays[key] for arrays in found])) for key in ("inputs", "labels")
    )
    return inputs, labels


def random_batches(inputs: Tensor, labels: Tensor, size: int, seed: Seed) -> Iterator[tuple[Tensor, Tensor]]:
    rng = np.random.default_rng(seed)
    while True:
        chosen = torch.from_numpy(rng.integers(len(labels), size=size))
        yield inputs[chosen].float(), labels[chosen].float()
