"""Replaying a function of tensors as one CUDA graph, which removes the cost of launching its many small kernels."""

from collections.abc import Callable

import torch
from torch import Tensor


class Replayed:
    """One graph is captured for each set of input shapes, on first use."""

    def __init__(self, function: Callable[..., Tensor], device: torch.device) -> None:
        self._function, self._device = function, device
        self._graphs: dict[tuple, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}
        self._pool = torch.cuda.graph_pool_handle()  # shared: graphs never run at once, and results are copied out

    def __call__(self, *inputs: Tensor) -> Tensor:
        shapes = tuple(tensor.shape for tensor in inputs)
        with torch.cuda.device(self._device):
            if shapes not in self._graphs:
                self._graphs[shapes] = self._capture([tensor.to(self._device, copy=True) for tensor in inputs])
            graph, held, output = self._graphs[shapes]
            for slot, tensor in zip(held, inputs, strict=True):
                slot.copy_(tensor)
            graph.replay()
            return output.cpu()

    def _capture(self, held: list[Tensor]) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]:
        # Libraries pick kernels and allocate on first use, which a capture may not see.
        warming = torch.cuda.Stream()
        warming.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(warming):
            for _ in range(2):
                self._function(*held)
        torch.cuda.current_stream().wait_stream(warming)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._pool, capture_error_mode="thread_local"):
            output = self._function(*held)
        return graph, held, output
