"""The machine that we run on."""

import logging
import platform
import re
from functools import cache
from pathlib import Path

import torch

from ff_ros.errors import InputError

AMPERE = 8  # its major compute capability


def choose_device(name: str = "auto") -> torch.device:
    """`auto` takes the GPU if it can run a kernel, and says so if there is one that cannot."""
    if name == "auto":
        if fault := gpu_fault():
            logging.getLogger("ff_ros").warning("using the CPU: %s", fault)
        return torch.device("cuda" if torch.cuda.is_available() and not fault else "cpu")
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise InputError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}")
    device = torch.device(name)
    if device.type == "cuda":
        if (device.index or 0) >= torch.cuda.device_count():
            raise InputError(f"device is {name}, but torch finds {torch.cuda.device_count()} GPUs")
        if fault := gpu_fault(device.index or 0):
            raise InputError(f"device is {name}, but {fault}")
    return device


@cache
def gpu_fault(index: int = 0) -> str:
    """Why a GPU that torch finds cannot be used, as when the build has no code for a Jetson's. Else empty."""
    if not torch.cuda.is_available():
        return ""
    try:
        square = torch.ones(8, 8, device=f"cuda:{index}")
        (square @ square).sum().item()
    except RuntimeError as error:
        major, minor = torch.cuda.get_device_capability(index)
        return (
            f"torch {torch.__version__} cannot run a kernel on {torch.cuda.get_device_name(index)} (sm_{major}{minor}):"
            f" {str(error).splitlines()[0]}. It was built for {', '.join(torch.cuda.get_arch_list())}"
        )
    return ""


def has_bfloat16(device: torch.device) -> bool:
    """Whether it computes in bfloat16 natively, at twice the speed. Others emulate it, several times slower."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= AMPERE
    return "avx512_bf16" in _cpu_info()


def training_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


def inference_precision(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if has_bfloat16(device) else torch.float32


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    model = re.search(r"model name\s*: (.*)", _cpu_info())
    return f"{model[1] if model else platform.machine()}, {torch.get_num_threads()} thread(s)"


@cache
def _cpu_info() -> str:
    return Path("/proc/cpuinfo").read_text()
