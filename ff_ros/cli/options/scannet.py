"""The option that training and the benchmark share for ScanNet."""

import argparse

CATEGORIES = ("chair", "lamp", "table")  # RealDiff's


def add_category_argument(parser: argparse.ArgumentParser) -> None:
    # Absent unless given, since a checkpoint is resumed only by a run with the very same options.
    parser.add_argument(
        "--category", choices=CATEGORIES, default=argparse.SUPPRESS, help="with ScanNet: only this (default: all three)"
    )


def categories_from(arguments: argparse.Namespace) -> tuple[str, ...]:
    return (arguments.category,) if "category" in arguments else CATEGORIES
