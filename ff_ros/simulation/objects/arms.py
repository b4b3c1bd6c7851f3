"""Arms of people and robots, each a function from a random generator to parts. They reach along x."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from ff_ros.simulation.objects.parts import Part, rod


def human_arm(rng: Generator) -> list[Part]:
    """A forearm, and a hand that is anywhere between flat and closed."""
    curl, spread = rng.uniform(0, 1.3), rng.uniform(0, 0.25)
    parts = [
        rod((-rng.uniform(2.5, 4), rng.normal(0, 0.4), rng.normal(0, 0.4)), (0, 0, 0), rng.uniform(0.38, 0.55), 0.65),
        Part((0.5, 0.42, 0.16), (0.5, 0, 0), corner=0.5, edge=0.9),
        rod((0.3, 0.35, 0), (0.85, 0.8 - 0.3 * curl, -0.4 * curl), 0.12),
    ]
    for side in -1.5, -0.5, 0.5, 1.5:
        joints = [np.array([0.95, 0.22 * side, 0])]
        joints += [0.42 * np.array([np.cos(bend), spread * side, -np.sin(bend)]) for bend in (0.6 * curl, 1.6 * curl)]
        parts += [rod(start, end, 0.1) for start, end in pairwise(np.cumsum(joints, 0))]
    return [replace(part, blend=0.08) for part in parts]


def robot_arm(rng: Generator) -> list[Part]:
    """Two links with a motor at each joint, and a parallel gripper."""
    radius, opening = rng.uniform(0.3, 0.55), rng.uniform(0.15, 0.5)
    elbow = np.array([-rng.uniform(1.2, 2.5), 0, rng.normal(0, 0.3)])
    shoulder = elbow + np.array([-rng.uniform(1.5, 3), rng.normal(0, 0.8), rng.normal(0, 1.2)])
    parts = [rod(shoulder, elbow, 1.2 * radius), rod(elbow, (0, 0, 0), radius, 0.8)]
    axle = np.array([0, radius, 0])
    parts += [rod(joint - axle, joint + axle, 1.2 * radius) for joint in (shoulder, elbow)]
    parts.append(Part((0.35, opening + rng.uniform(0.1, 0.5), 0.3), (0.5, 0, 0), corner=0.3, edge=0.3))
    return parts + [Part((0.4, 0.08, 0.12), (1.15, side * opening, 0), corner=0.1) for side in (-1, 1)]
