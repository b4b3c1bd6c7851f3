"""Occupancy for a batch of observations: evidence, denoiser and sampler, all on one device."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import torch
from torch import Tensor

from ff_ros.completion.evidence import Crops, batched, crops_of, evidence_of
from ff_ros.completion.grid import Grid, place_grid
from ff_ros.completion.model.cuda_graph import Replayed
from ff_ros.completion.model.diffusion import sample
from ff_ros.completion.model.file import Model
from ff_ros.completion.occupancy import Occupancy
from ff_ros.runtime.hardware import inference_precision
from ff_ros.runtime.stopwatch import Stopwatch
from ff_ros.world.observation import Observation

BATCH = 8
MOST_GRAPHED_STEPS = 16  # a graph holds the noise of all its steps


class Predictor:
    def __init__(self, model: Model, device: torch.device) -> None:
        self.spec = model.spec
        self._device = device
        self._precision = inference_precision(device)
        self._network = copy.deepcopy(model.network).eval()
        self._network.to(device, self._precision, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        self.replayed = Replayed(self._from_tensors, device) if device.type == "cuda" else None  # None: no graphs

    def capture(self, observation: Observation, most_views: int, steps: int) -> None:
        """Capture the graph for each size of batch and number of views, so that no later frame waits for one."""
        if self.replayed is None or steps > MOST_GRAPHED_STEPS:
            return
        one_view = crops_of(replace(observation, views=observation.views[:1]), place_grid(observation, self.spec))
        for views, doublings in product(range(1, most_views + 1), range(BATCH.bit_length())):
            self._run([batched([one_view], views)] * 2**doublings, steps, seed=0)

    def predict(
        self, observations: Sequence[Observation], steps: int, seed: int = 0, watch: Stopwatch | None = None
    ) -> list[Occupancy]:
        """Every object gets the same noise from `seed`, so none depends on what shares its batch."""
        watch = watch or Stopwatch()
        with watch.timing("grids"):
            grids = {index: place_grid(observation, self.spec) for index, observation in enumerate(observations)}
        found: dict[int, Occupancy] = {}
        for _ in range(1 + self.spec.most_growths):
            found |= self._on_grids(observations, grids, steps, seed, watch)
            overflows = {index: found[index].overflows() for index in grids}
            grids = {index: grids[index].grown(axes) for index, axes in overflows.items() if axes.any()}
        return [found[index] for index in range(len(observations))]

    def _on_grids(
        self, observations: Sequence[Observation], grids: dict[int, Grid], steps: int, seed: int, watch: Stopwatch
    ) -> dict[int, Occupancy]:
        found: dict[int, Occupancy] = {}
        waiting = sorted(grids, key=lambda index: len(observations[index].views))  # like with like, to pad little
        for start in range(0, len(waiting), BATCH):
            batch = waiting[start : start + BATCH]
            with watch.timing("grids"):
                crops = [crops_of(observations[index], grids[index]) for index in batch]
            with watch.timing("diffusion"):
                probabilities = self._run(crops, steps, seed)
            found |= {index: Occupancy(grids[index], probabilities[n].numpy()) for n, index in enumerate(batch)}
        return found

    @torch.inference_mode()
    def _run(self, items: list[Crops], steps: int, seed: int) -> Tensor:
        generator = torch.Generator().manual_seed(seed)
        noise = (torch.randn((1, *[self.spec.resolution] * 3), generator=generator) for _ in range(steps))
        if self.replayed is None or steps > MOST_GRAPHED_STEPS:
            return self._sample(batched(items).to(self._device), steps, (draw.to(self._device) for draw in noise)).cpu()
        padding = 2 ** (len(items) - 1).bit_length() - len(items)  # few batch sizes, so few graphs
        return self.replayed(torch.stack(list(noise)), *batched(items + items[:1] * padding))

    def _from_tensors(self, noise: Tensor, *crops: Tensor) -> Tensor:
        return self._sample(Crops(*crops), len(noise), iter(noise))

    def _sample(self, crops: Crops, steps: int, noise: Iterator[Tensor]) -> Tensor:
        return sample(self._denoise, self.spec, evidence_of(crops), steps, noise)

    def _denoise(self, evidence: Tensor, noisy: Tensor, snr: Tensor) -> Tensor:
        halved = self._precision != torch.float32
        with torch.autocast(self._device.type, self._precision if halved else None, halved, cache_enabled=False):
            return self._network(evidence.to(self._precision), noisy.to(self._precision), snr)
