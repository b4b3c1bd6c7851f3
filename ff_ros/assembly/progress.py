"""Showing how far a long solve has come."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

Progress = Callable[[Iterable[Any], str, int], Iterable[Any]]  # like tqdm: items, a description, and their count


def silently(items: Iterable[Any], _description: str, _count: int) -> Iterable[Any]:
    return items


def counted(mapper: Callable, progress: Progress, description: str) -> Callable:
    """`mapper`, which is `map` or a thread pool's, with its results counted."""

    def each_counted(job: Callable, first: Collection, *others: Iterable) -> Iterable:
        return progress(mapper(job, first, *others), description, len(first))

    return each_counted
