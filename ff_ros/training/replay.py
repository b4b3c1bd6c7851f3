"""Examples that wait on the training device, so that a GPU need not wait for the simulator."""

import torch
from torch import Tensor

Examples = dict[str, Tensor]  # each with the examples along its first axis

DRAWS_AN_EXAMPLE = {"cpu": 4, "cuda": 8}  # on average. A GPU learns that much faster than a dozen cores simulate
BYTES = {"cpu": 2**30, "cuda": 2**32}  # that a buffer may take


def stacked(examples: list[Examples]) -> Examples:
    return {name: torch.stack([example[name] for example in examples]) for name in examples[0]}


def fresh_a_step(batch_size: int, device: torch.device) -> int:
    """How many new examples each step of training needs."""
    return max(1, round(batch_size / DRAWS_AN_EXAMPLE[device.type]))


class ReplayBuffer:
    """The latest examples, from which batches are drawn at random. That also mixes the scenes that they came from."""

    def __init__(self, device: torch.device, memory_fraction: float = 1.0) -> None:
        self._device = device
        self._bytes = BYTES[device.type] * memory_fraction
        self._held: Examples = {}
        self._capacity = 0
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def add(self, examples: Examples) -> None:
        count = len(next(iter(examples.values())))
        if not self._held:
            self._capacity = max(count, int(self._bytes / sum(tensor[0].nbytes for tensor in examples.values())))
            for name, tensor in examples.items():
                self._held[name] = torch.empty(
                    self._capacity, *tensor.shape[1:], dtype=tensor.dtype, device=self._device
                )
        slots = torch.arange(self._added, self._added + count, device=self._device) % self._capacity
        for name, tensor in examples.items():
            self._held[name][slots] = tensor.to(self._device, non_blocking=True)
        self._added += count

    def draw(self, count: int) -> Examples:
        chosen = torch.randint(len(self), (count,), device=self._device)
        return {name: tensor[chosen] for name, tensor in self._held.items()}
