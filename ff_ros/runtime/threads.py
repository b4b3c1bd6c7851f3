"""Sharing the CPU's cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Answer = TypeVar("Answer")
MOST_THREADS = 4  # beyond them, they wait for Python's lock


def in_parallel(function: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
    """On as many threads as torch may use. It pays for work that is mostly NumPy's or compiled."""
    threads = min(torch.get_num_threads(), len(items), MOST_THREADS)
    if threads < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def single_threaded_blas() -> AbstractContextManager:
    """NumPy's threads gain nothing on our small matrices, and they spin afterwards, on the cores that torch needs."""
    return _openblas().limit(limits=1)


@cache
def _openblas() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")
