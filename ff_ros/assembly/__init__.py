"""Reassembly of broken objects."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ff_ros.assembly.fragment import Fragment
    from ff_ros.assembly.plan import Step, plan_placement
    from ff_ros.assembly.result import Assembly, Join, Pin, Placement
    from ff_ros.assembly.settings import AssemblySettings
    from ff_ros.assembly.solver import Assembler, assemble

__all__ = [
    "Assembler",
    "Assembly",
    "AssemblySettings",
    "Fragment",
    "Join",
    "Pin",
    "Placement",
    "Step",
    "assemble",
    "plan_placement",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that reading the settings, as `--help` does, need not wait for torch."""
    for module in ("settings", "fragment", "result", "plan", "solver") if name in __all__ else ():
        if name in (found := vars(import_module(f"{__name__}.{module}"))):
            return found[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
