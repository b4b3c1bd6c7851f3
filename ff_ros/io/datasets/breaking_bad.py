"""Fractures on disk: folders of pieces in their assembled poses, divided by Breaking Bad's split lists."""

import os
from dataclasses import dataclass
from pathlib import Path

from ff_ros.errors import InputError
from ff_ros.io.files.shapes import SUFFIXES
from ff_ros.io.fragments import piece_files

UNSPLIT = "unsplit"  # stands for the subset where there are no split lists
MOST_PIECES = 20  # larger fractures are no part of the benchmark


@dataclass(frozen=True)
class Subset:
    fractures: list[list[Path]]  # the files of each, of 2 to MOST_PIECES pieces
    absent_objects: int = 0  # that the split lists, but that have no decompressed fracture


def read_split(folder: Path, split: str) -> dict[str, Subset]:
    """The fractures below `folder` that belong to `split`, by subset. Where there are no split lists, all do.

    `folder` is the data set's root or any folder in it, such as `everyday`.
    """
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    if (found := _split_lists(folder)) is None:
        subsets, which = {UNSPLIT: Subset(_benchmarked(_fracture_folders(folder)))}, ""
    else:
        root, folder, lists = found
        listings = {path.name.split(".")[0]: path for path in sorted(lists.glob(f"*.{split}.txt"))}
        subsets = {name: _listed(root, folder, listing) for name, listing in listings.items()}
        which = f" and is listed in {lists}/*.{split}.txt"
    if not any(subset.fractures for subset in subsets.values()):
        raise InputError(
            f"no folder below {folder} holds piece_0 and 2 to {MOST_PIECES} pieces in all{which}. "
            "Breaking Bad must first be decompressed with its decompress.py"
        )
    return {name: subset for name, subset in subsets.items() if subset.fractures}


def _split_lists(folder: Path) -> tuple[Path, Path, Path] | None:
    """The data set's root, `folder` as a path below that, and the folder of the lists.

    Breaking Bad keeps them in data_split, and PuzzleFusion++ in the root. Either may lie on any side of a link.
    """
    for path in Path(os.path.normpath(folder.absolute())), folder.resolve():
        for root in path, *path.parents:
            for lists in root / "data_split", root:
                if any(lists.glob("everyday.*.txt")) or any(lists.glob("artifact.*.txt")):
                    return root, path, lists
    return None


def _listed(root: Path, folder: Path, listing: Path) -> Subset:
    """A list has a line for each object, such as everyday/Bottle/1."""
    objects = [root / line.strip() for line in listing.read_text(errors="replace").splitlines() if line.strip()]
    inner = [max(path, folder) for path in objects if path.is_relative_to(folder) or folder.is_relative_to(path)]
    folders = [_fracture_folders(path) for path in inner]
    return Subset(_benchmarked([path for paths in folders for path in paths]), folders.count([]))


def _fracture_folders(folder: Path) -> list[Path]:
    return sorted({path.parent for path in folder.rglob("piece_0.*") if path.suffix.lower() in SUFFIXES})


def _benchmarked(folders: list[Path]) -> list[list[Path]]:
    return [files for files in map(piece_files, folders) if 2 <= len(files) <= MOST_PIECES]
