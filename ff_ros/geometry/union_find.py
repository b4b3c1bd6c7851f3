"""Disjoint sets for compiled loops. `parent` starts as `np.arange(count)`."""

import numpy as np

from ff_ros.geometry.vectors import compiled, inlined


@inlined
def root(parent: np.ndarray, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@inlined
def join(parent: np.ndarray, keeper: int, other: int) -> None:
    parent[root(parent, other)] = root(parent, keeper)


@compiled
def count_parts(inside: np.ndarray) -> int:
    """How many parts a boolean volume has, joined across faces. It works on runs along the last axis."""
    rows, columns, length = inside.shape
    first = np.zeros(rows * columns + 1, np.int64)  # of each line's runs
    starts, stops = np.empty(inside.size, np.int32), np.empty(inside.size, np.int32)
    runs = 0
    for line, cells in enumerate(inside.reshape(-1, length)):
        before = False
        for k in range(length):
            if cells[k] and not before:
                starts[runs] = k
                runs += 1
            before = cells[k]
            if before:
                stops[runs - 1] = k
        first[line + 1] = runs
    parent = np.arange(runs)
    for line in range(rows * columns):
        for other in (line - 1 if line % columns else -1), line - columns:
            for run in range(first[line], first[line + 1] if other >= 0 else 0):
                for neighbour in range(first[other], first[other + 1]):
                    if starts[run] <= stops[neighbour] and starts[neighbour] <= stops[run]:
                        join(parent, neighbour, run)
    return int(np.count_nonzero(parent == np.arange(runs)))
