"""What has become better and worse since an earlier metrics.json."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from ff_ros.errors import InputError
from ff_ros.evaluation.report.verdict import LEVELS, Metrics
from ff_ros.io.files.frames import read_json

FORMAT_VERSION = 1
BETTER, WORSE, SAME = "better", "worse", "same"


class Figure(NamedTuple):
    title: str
    path: str  # in a bag's metrics
    sign: int  # 1 where more is better; 0 where it depends on the machine, and so is never judged
    margin: float = 0.0  # a smaller change is none
    relative_margin: float = 0.0


FIGURES = [
    Figure("F1 at 10 mm", "accuracy.completed.f1_10mm", 1, 0.02),
    Figure("F1 at 5 mm", "accuracy.completed.f1_5mm", 1, 0.03),
    Figure("Chamfer distance, mm", "accuracy.completed.chamfer_mm", -1, 0.5, 0.1),
    Figure("Fraction of true objects missed", "accuracy.completed.missing", -1, 0.02),
    Figure("F1 against later views", "later_views.completed.f1", 1, 0.03),
    Figure("Objects a frame", "objects_per_frame", 1, 0, 0.1),
    Figure("Frames dropped", "frames.dropped", -1),
    Figure("Id switches", "tracking.completed.id_switches", -1, 0, 0.1),
    Figure("Ghosts", "tracking.completed.ghosts", -1, 0, 0.1),
    Figure("Spurious objects", "tracking.completed.spurious", -1, 0, 0.1),
    Figure("Id changes", "steadiness.id_changes", -1, 0, 0.1),
    Figure("Jitter, mm", "steadiness.jitter_mm", -1, 2, 0.2),
    Figure("Fraction of frames with a grasp", "grasps.found", 1, 0.05),
    Figure("Fraction of joins made", "assembly.assembled.joined", 1, 0.02),
    Figure("Fraction of joins right", "assembly.assembled.join_precision", 1, 0.02),
    Figure("Median latency, ms", "latency_ms.total.median", 0),
]


class _Verdict(BaseModel):
    level: str


class _Bag(BaseModel, extra="allow"):
    """The migration: files of 0.1.0 and 0.2.0 lack the verdict and some figures, which are then not compared."""

    verdict: _Verdict | None = None
    settings: dict[str, Any] = {}


class _File(BaseModel):
    format_version: int
    bags: dict[str, _Bag]


def read_baseline(path: Path, names: Collection[str]) -> dict[str, Metrics]:
    """The earlier metrics of each of these bags that the file has. A single bag may have been renamed."""
    try:
        file = _File.model_validate(read_json(path))
    except ValidationError as error:
        raise InputError(f"{path} is no metrics.json of ff_ros eval") from error
    if file.format_version != FORMAT_VERSION:
        raise InputError(f"{path} has format version {file.format_version}, and this ff_ros reads {FORMAT_VERSION}")
    bags: dict[str, Metrics] = {name: bag.model_dump() | {"name": name} for name, bag in file.bags.items()}
    if len(bags) == len(names) == 1:
        return dict(zip(names, bags.values(), strict=True))
    if not bags.keys() & set(names):
        raise InputError(f"{path} has none of these bags, only: {', '.join(bags) or 'none'}")
    return {name: bags[name] for name in names if name in bags}


def compare(before: Metrics, now: Metrics) -> dict[str, Any]:
    rows = list(_rows(before, now))
    changes = {row["change"] for row in rows}
    return {
        "bag": before["name"],
        "change": WORSE if WORSE in changes else BETTER if BETTER in changes else SAME,
        "figures": rows,
        "settings": {
            name: [before["settings"][name], value]
            for name, value in now.get("settings", {}).items()
            if before["settings"].get(name, _as_json(value)) != _as_json(value)
        },
    }


def _rows(before: Metrics, now: Metrics) -> Iterator[dict[str, Any]]:
    old_level, new_level = (before["verdict"] or {}).get("level"), now["verdict"]["level"]
    if old_level in LEVELS:
        yield _row("Verdict", old_level, new_level, _change(LEVELS.index(old_level) - LEVELS.index(new_level), 0))
    for figure in FIGURES:
        old, new = _value(before, figure.path), _value(now, figure.path)
        if old is None:
            continue
        margin = max(figure.margin, figure.relative_margin * old)
        change = WORSE if new is None else _change(figure.sign * (new - old), margin)
        # More objects may be spurious ones, and the truth tells which are.
        if not figure.sign or (figure.path == "objects_per_frame" and (change == BETTER or now.get("accuracy"))):
            change = ""
        yield _row(figure.title, old, new, change)


def _row(title: str, before: Any, now: Any, change: str) -> dict[str, Any]:
    return {"figure": title, "before": before, "now": now, "change": change}


def _change(gain: float, margin: float) -> str:
    return BETTER if gain > margin else WORSE if gain < -margin else SAME


def _value(metrics: Any, path: str) -> float | None:
    for key in path.split("."):
        metrics = metrics.get(key) if isinstance(metrics, Mapping) else None
    return metrics if isinstance(metrics, int | float) and abs(metrics) < float("inf") else None


def _as_json(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value
