"""Colour as evidence: it settles what shape leaves open, and spoils no true join."""

from dataclasses import replace

import numpy as np
import pytest

from ff_ros.assembly.fit.bodies import MergedBody, posed
from ff_ros.assembly.fit.colors import color_clash, paint_of
from ff_ros.assembly.fit.statistics import TOUCHING
from ff_ros.evaluation.assembly import fragments_of
from ff_ros.simulation.fractures.scans import broken_object, with_second_scan

CLAY, GLAZE = np.array([170, 90, 60]), np.array([50, 90, 170])


def scanned(colors, seed=0):
    return (colors + np.random.default_rng(seed).normal(0, 4, colors.shape)).clip(0, 255).astype(np.uint8)


def plain(color):
    return lambda points: scanned(np.tile(color, (len(points), 1)))


def pattern(wavelength, phase=0.0, exposure=1.0):
    """In sample spacings."""
    waves = 2 * np.pi / wavelength * np.array([[1, 0, 0], [0, 0.8, 0.6], [0.3, -0.6, 0.7]])
    return lambda points: scanned(exposure * CLAY * (1 + 0.15 * np.sin(points @ waves.T + phase).sum(1))[:, None])


def clash(prepared, *painters):
    pieces, truth = prepared
    pairs, stats = MergedBody(pieces, np.arange(4), truth).contacts()
    source, target = pairs[stats[:, TOUCHING].argmax()]
    paints = [
        paint_of(pieces.surfaces.of(k), paint(posed(pieces.surfaces.of(k), truth[k], 1)[:, :3]), 1.0)
        for k, paint in zip((source, target), painters, strict=True)
    ]
    return color_clash(*paints, np.linalg.inv(truth[target]) @ truth[source])


@pytest.mark.parametrize(
    "painters",
    [
        (pattern(30), pattern(30)),
        (pattern(30), pattern(30, exposure=0.55)),
        (pattern(2), pattern(2, phase=2)),
        (plain(CLAY), plain(CLAY * [0.9, 1, 1.1])),
        (lambda points: np.tile(CLAY, (len(points), 1)), plain(GLAZE)),
        (lambda points: None, plain(GLAZE)),
    ],
    ids=["pattern", "darker scan", "speckle", "cooler lamp", "label", "no colour"],
)
def test_a_true_join_loses_nothing_by_its_colours(prepared, painters):
    assert clash(prepared, *painters) < 0.3


@pytest.mark.parametrize("painters", [(plain(CLAY), plain(GLAZE)), (pattern(30), pattern(30, phase=3))])
def test_another_hue_or_a_pattern_that_breaks_off_counts_against_a_join(prepared, painters):
    assert clash(prepared, *painters) > 3


def test_of_two_pieces_with_one_shape_the_one_of_the_right_colour_is_joined(assembler):
    puzzle = with_second_scan(broken_object(2, 12_000, seed=0), 1, np.random.default_rng(0))
    for right in "12":
        painted = [
            replace(each, colors=plain(CLAY if each.name in ("0", right) else GLAZE)(each.points))
            for each in fragments_of(puzzle)
        ]
        assembly = assembler(painted)
        assert set(assembly.groups[0]) == {"0", right} and not assembly.notes
