"""From pairwise judgements to instances: small patches first, then average linkage, which one leak cannot sway."""

import numpy as np

from ff_ros.geometry.union_find import join, root
from ff_ros.geometry.vectors import compiled

TILE = 8  # pixels: no patch is wider, so one wrong pair joins little
SURE = 0.75  # the chance at which neighbouring pixels are one patch
TOGETHER = 0.3  # the mean chance at which patches join; well under a half, since training weighs a wrong join heavily
PART_SHARE = 0.15  # of a group's pixels, for a smaller one to be perhaps its part
PART_TOGETHER = 0.1
HABIT = 0.2  # added to the chance of whatever the last frame said
SMALLEST_PATCH = 2  # pixels
MOST_PATCHES = 2000  # the tables of votes are this square


def group(foreground: np.ndarray, together: np.ndarray, offsets: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Labels from a mask (height, width) and the chance (height, width, offset) that two pixels are one object.

    Close calls go the way that they went `before`, so that a still scene does not flicker.
    """
    patches = _largest(_patches(foreground, together))
    total, votes = _votes(patches, together, offsets, before, int(patches.max()) + 1)
    _, group_of_patch = np.unique(_link(total, votes, TOGETHER), return_inverse=True)
    return _with_parts(group_of_patch.astype(np.int32)[patches], together, offsets, before)


def _largest(patches: np.ndarray) -> np.ndarray:
    """Numbered from 1, without the specks."""
    sizes = np.bincount(patches.ravel())
    sizes[0] = 0
    kept = np.argsort(-sizes, kind="stable")[: min(MOST_PATCHES, np.count_nonzero(sizes >= SMALLEST_PATCH))]
    renumbered = np.zeros(len(sizes), np.int32)
    renumbered[kept] = np.arange(1, len(kept) + 1)
    return renumbered[patches]


def _with_parts(labels: np.ndarray, together: np.ndarray, offsets: np.ndarray, before: np.ndarray) -> np.ndarray:
    """A small piece that may belong to a large one is more often its handle or cap than a thing of its own."""
    sizes = np.bincount(labels.ravel())
    total, votes = _votes(labels, together, offsets, before, len(sizes))
    merit = total / (votes + 0.5) * (sizes[:, None] < PART_SHARE * sizes)
    owner = np.where(merit.max(1) > PART_TOGETHER, merit.argmax(1), np.arange(len(sizes))).astype(np.int32)
    return owner[owner][labels]


@compiled
def _patches(foreground: np.ndarray, together: np.ndarray) -> np.ndarray:
    """Connected pixels within each tile. The first two offsets are the next column and the next row."""
    height, width = foreground.shape
    parent = np.arange(height * width)
    for row in range(height):
        for column in range(width):
            for offset, (r, c) in enumerate(((row, column + 1), (row + 1, column))):
                inside = r < height and c < width and r // TILE == row // TILE and c // TILE == column // TILE
                if inside and foreground[row, column] and foreground[r, c] and together[row, column, offset] > SURE:
                    join(parent, row * width + column, r * width + c)
    patches = np.zeros((height, width), np.int32)
    for row in range(height):
        for column in range(width):
            if foreground[row, column]:
                patches[row, column] = root(parent, row * width + column) + 1
    return patches


@compiled
def _votes(
    patches: np.ndarray, together: np.ndarray, offsets: np.ndarray, before: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each two patches (count, count): the sum of the chances of the pairs that span them, and their number."""
    total, votes = np.zeros((count, count), np.float32), np.zeros((count, count), np.float32)
    for row in range(patches.shape[0]):
        for column in range(patches.shape[1]):
            here = patches[row, column]
            for n in range(len(offsets) if here else 0):
                r, c = row + offsets[n, 0], column + offsets[n, 1]
                if r < patches.shape[0] and 0 <= c < patches.shape[1] and 0 != patches[r, c] != here:
                    vote = together[row, column, n]
                    if before[row, column] and before[r, c]:
                        vote += HABIT if before[row, column] == before[r, c] else -HABIT
                    total[here, patches[r, c]] += max(vote, 0)
                    votes[here, patches[r, c]] += 1
    return total + total.T, votes + votes.T


@compiled
def _best_partner(total: np.ndarray, votes: np.ndarray) -> tuple[int, float]:
    partner, best = 0, 0.0
    for other in range(len(total)):
        if total[other] > best * (votes[other] + 0.5):
            partner, best = other, total[other] / (votes[other] + 0.5)
    return partner, best


@compiled
def _link(total: np.ndarray, votes: np.ndarray, threshold: float) -> np.ndarray:
    """Merge the pair of groups with the best mean vote until none is good enough. Returns each patch's group."""
    count = len(total)
    parent, partner, best = np.arange(count), np.zeros(count, np.int64), np.zeros(count)
    for node in range(count):
        partner[node], best[node] = _best_partner(total[node], votes[node])
    for _ in range(count):
        keeper = int(best.argmax())
        if best[keeper] <= threshold:
            break
        gone = partner[keeper]
        parent[gone], best[gone] = keeper, 0.0
        _absorb(total, keeper, gone)
        _absorb(votes, keeper, gone)
        for node in range(count):
            if parent[node] == node and (partner[node] == gone or partner[node] == keeper):
                partner[node], best[node] = _best_partner(total[node], votes[node])
    for node in range(count):
        parent[node] = root(parent, node)
    return parent.astype(np.int32)


@compiled
def _absorb(table: np.ndarray, keeper: int, gone: int) -> None:
    for node in range(len(table)):
        if table[gone, node] > 0:
            table[keeper, node] += table[gone, node]
            table[node, keeper] = table[keeper, node]
            table[node, gone] = 0
    table[keeper, keeper] = 0
