"""What a user can choose about assembly."""

import math
import re
from typing import Literal

from pydantic import Field, ValidationInfo, field_validator

from ff_ros.settings import Group

CRATE = 24  # more pieces than this are a crate: likely of many objects, and too many to try every pair


class AssemblySettings(Group):
    proposals: Literal["auto", "geometry", "denoiser", "both"] = Field(
        default="auto",
        description="where poses come from. auto is geometry, with the denoiser's guess for pieces that touch nothing",
    )
    min_confidence: float = Field(default=0.9, gt=0, lt=1, description="pieces share a group only by joins this likely")
    effort: float = Field(default=1.0, ge=0.1, le=20, description="scales the number of poses tried, and so the time")
    rounds: int = Field(default=6, ge=1, le=50, description="the most rounds of proposing, verifying and merging")
    samples: int = Field(
        default=80_000,
        ge=2000,
        le=2_000_000,
        description="points used for matching, in all; more are used past 20 pieces",
    )
    max_pieces: int = Field(default=1000, ge=1, description="larger puzzles are refused")
    max_points: int = Field(
        default=30_000_000, ge=1, description="puzzles with more points than this in all are refused"
    )
    seed: int = Field(default=0, ge=0, lt=2**31, description="the same input and seed give the same answer")
    threads: int = Field(default=0, ge=0, le=1024, description="threads for matching; 0 takes every core")
    device: str = Field(default="auto", description="where the networks run: auto, cpu, cuda or cuda:N")
    verifier: str = Field(default="", description="a verifier from `ff_ros train assembly`; empty for the shipped one")
    denoiser: str = Field(default="", description="a denoiser from `ff_ros train assembly`; empty for the shipped one")
    normals: str = Field(
        default="", description="a normal network from `ff_ros train assembly`; empty for the shipped one"
    )
    breaks: str = Field(
        default="", description="a break network from `ff_ros train assembly`; empty for the shipped one"
    )


class AssemblyNodeSettings(AssemblySettings):
    autostart: bool = Field(default=True, description="configure and activate without a lifecycle manager")
    reliability: Literal["auto", "reliable", "best_effort"] = Field(
        default="auto", description="of the input; `auto` matches its publisher"
    )
    min_change: float = Field(
        default=0.005, ge=0, description="plan grasps again once a fragment has moved this much, m"
    )
    trigger_timeout: float = Field(default=600.0, gt=0, description="`~/trigger` fails after waiting this long, s")
    pin: tuple[str, ...] = Field(default=(), description="pairs of instance ids that join, each `A B`")
    forbid: tuple[str, ...] = Field(default=(), description="pairs of instance ids that do not join, each `A B`")
    table: tuple[float, ...] = Field(
        default=(),
        description="`[height]`, or a plane `[nx, ny, nz, offset]`; empty finds a level one under a camera's pieces",
    )
    build_at: tuple[float, ...] = Field(
        default=(), description="`[x, y, z]` on the table, for the middle of group 0; empty builds at its largest piece"
    )
    build_up: tuple[float, ...] = Field(
        default=(), description="`[x, y, z]` in the frame of group 0's largest piece: the direction that shall point up"
    )
    gripper: str = Field(
        default="", description="to plan each step's grasp for, as the completion node takes it; empty plans none"
    )

    @field_validator("table", "build_at", "build_up")
    @classmethod
    def _geometry(cls, numbers: tuple[float, ...], about: ValidationInfo) -> tuple[float, ...]:
        counts = (1, 4) if about.field_name == "table" else (3,)
        if numbers and (len(numbers) not in counts or not all(map(math.isfinite, numbers))):
            raise ValueError(f"needs {' or '.join(map(str, counts))} finite numbers")
        if about.field_name != "build_at" and len(numbers) > 1 and not any(numbers[:3]):
            raise ValueError("needs a direction that is not zero")
        return numbers

    @field_validator("pin", "forbid")
    @classmethod
    def _pairs(cls, pairs: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"\s*\d+\s+\d+\s*", pair) for pair in pairs):
            raise ValueError("each needs two instance ids, such as '3 7'")
        return pairs
