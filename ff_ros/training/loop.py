"""The training loop that every model shares: progress, atomic saves, resuming and torchrun."""

import copy
import os
import shlex
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.utils.data import DataLoader, IterableDataset, get_worker_info
from tqdm import tqdm

from ff_ros.errors import InputError
from ff_ros.runtime.hardware import describe
from ff_ros.runtime.model_file import ModelFile, Run
from ff_ros.training.optimiser import Optimiser
from ff_ros.training.plan import CHECKPOINT, TrainingPlan

Batch = TypeVar("Batch")
Seed = tuple[int, ...]

WARM_UP_STEPS = 40
COOLING_FRACTION = 0.7  # of the run, over which the rate falls to nothing
LOSSES_KEPT = 100
LARGEST_GRADIENT = 0.3
AVERAGED_FRACTION = 0.01  # what each step adds to the running average of the weights


def is_leader() -> bool:
    """Under torchrun, only the first process reports and writes."""
    return os.environ.get("RANK", "0") == "0"


def train(
    network: nn.Module,
    batches: Callable[[Seed], Iterator[Batch]],
    loss_of: Callable[[nn.Module, Batch, float], Tensor],
    save: Callable[[nn.Module, Run], None],
    plan: TrainingPlan,
) -> Run:
    """Train until the plan ends, carrying on from its checkpoint if there is one.

    `batches` gives an endless stream from a seed. `loss_of` also gets the progress, from 0 to 1. `save` is called
    now and then with the running average of the weights, which `network` holds in the end.
    """
    checkpoint, device = plan.own_checkpoint(), plan.torch_device
    with _process_group(device), _progress_bar() as bar:
        _broadcast_weights(network.to(device).train())
        average = copy.deepcopy(network)
        optimiser = Optimiser(network)
        state = optimiser.state | network.state_dict(prefix="network.") | average.state_dict(prefix="average.")
        step, seconds = _resume(checkpoint, state) if checkpoint else (0, 0.0)
        began = time.monotonic() - seconds
        saved = time.monotonic()
        losses: deque[Tensor] = deque(maxlen=LOSSES_KEPT)
        progress = plan.progress(step, seconds)
        for batch in _loader(batches, plan, step):
            step += 1
            losses.append(_backward(network, loss_of(network, batch, progress)))
            optimiser.step(plan.rate * _rate_fraction(step, progress), step)
            _follow(average, network, max(AVERAGED_FRACTION, 10 / (step + 9)))
            seconds = _agreed(time.monotonic() - began, device)
            progress = plan.progress(step, seconds)
            bar.update(min(progress, 1) - bar.n)
            if progress >= 1 or time.monotonic() - saved > plan.save_every_s:
                run = Run(_command(), _hardware(device), step, round(seconds / 60, 2))
                bar.set_postfix(step=step, loss=f"{_mean_loss(losses):.5f}")
                saved = time.monotonic()
                if is_leader():
                    about = {"step": step, "seconds": seconds, "identity": plan.identity}
                    ModelFile(CHECKPOINT, about, state).write(plan.checkpoint)
                    save(average, run)
            if progress >= 1:
                break
        if is_leader():
            plan.checkpoint.unlink()
    network.load_state_dict(average.state_dict())
    network.eval()
    return run


def _mean_loss(losses: Iterable[Tensor]) -> float:
    """Of those that are finite. A step with any other changes nothing, so a run of only those has learnt nothing."""
    recent = torch.stack(list(losses))
    if not recent.isfinite().any():
        raise InputError(f"none of the last {len(recent)} losses is finite; check the examples, or lower --rate")
    return float(recent[recent.isfinite()].mean())


def _rate_fraction(step: int, progress: float) -> float:
    """Of the peak rate: it rises, holds, and falls to nearly nothing."""
    return min(1, step / WARM_UP_STEPS, 0.01 + max(1 - progress, 0) / COOLING_FRACTION)


def _progress_bar() -> tqdm:
    layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
    return tqdm(total=1.0, bar_format=layout, disable=not is_leader(), mininterval=2)


def _loader(batches: Callable[[Seed], Iterator], plan: TrainingPlan, step: int) -> DataLoader:
    """Each process, worker and resumption gets its own stream."""
    seed = (plan.seed, step, int(os.environ.get("RANK", "0")))
    torch.manual_seed(hash(seed) % 2**63)
    return DataLoader(
        _Stream(batches, seed),
        batch_size=None,
        collate_fn=_as_it_is,
        num_workers=plan.workers,
        pin_memory=plan.torch_device.type == "cuda",
    )


def _broadcast_weights(network: nn.Module) -> None:
    if dist.is_initialized():
        for tensor in network.state_dict().values():
            dist.broadcast(tensor, 0)


class _Stream(IterableDataset):
    def __init__(self, batches: Callable[[Seed], Iterator], seed: Seed) -> None:
        self.batches, self.seed = batches, seed

    def __iter__(self) -> Iterator:
        worker = get_worker_info()
        return self.batches((*self.seed, worker.id if worker else 0))


def _as_it_is(batch: Batch) -> Batch:
    return batch


@contextmanager
def _process_group(device: torch.device) -> Iterator[None]:
    launched = "LOCAL_RANK" in os.environ
    if launched and device.type == "cuda":
        torch.cuda.set_device(device)
    if launched:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    torch.set_flush_denormal(True)  # tiny gradients would slow a CPU several times over
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        if launched:
            dist.destroy_process_group()


def _resume(file: ModelFile, state: dict[str, Tensor]) -> tuple[int, float]:
    """Fill `state` from the checkpoint, and return the steps and seconds already spent."""
    stored, wanted = ({name: tensor.shape for name, tensor in tensors.items()} for tensors in (file.tensors, state))
    if stored != wanted:
        raise InputError("the checkpoint belongs to another architecture; delete it or choose another --out")
    for name, tensor in state.items():
        tensor.copy_(file.tensors[name])
    if is_leader():
        tqdm.write(f"resuming from step {file.architecture['step']}", sys.stderr)
    return file.architecture["step"], file.architecture["seconds"]


def _backward(network: nn.Module, loss: Tensor) -> Tensor:
    network.zero_grad()
    loss.backward()
    gradients = [weight.grad.nan_to_num_(0, 0, 0) for weight in network.parameters() if weight.grad is not None]
    if dist.is_initialized():
        flat = torch.cat([gradient.flatten() for gradient in gradients]) / dist.get_world_size()
        dist.all_reduce(flat)
        for gradient, mean in zip(gradients, flat.split([part.numel() for part in gradients]), strict=True):
            gradient.copy_(mean.view_as(gradient))
    nn.utils.clip_grad_norm_(network.parameters(), LARGEST_GRADIENT)
    return loss.detach()


def _follow(average: nn.Module, network: nn.Module, fraction: float) -> None:
    for mean, latest in zip(average.state_dict().values(), network.state_dict().values(), strict=True):
        mean.copy_(mean.lerp(latest, fraction) if mean.is_floating_point() else latest)


def _agreed(seconds: float, device: torch.device) -> float:
    """The leader's clock, so that all processes stop at the same step."""
    if not dist.is_initialized():
        return seconds
    shared = torch.tensor(seconds, device=device)
    dist.broadcast(shared, 0)
    return float(shared)


def _command() -> str:
    """The command line, with paths cut to their last part: models get passed on, and folder names are private."""
    return shlex.join(["ff_ros", *(Path(word).name if os.sep in word else word for word in sys.argv[1:])])


def _hardware(device: torch.device) -> str:
    return f"{dist.get_world_size()} x {describe(device)}" if dist.is_initialized() else describe(device)
