"""Each object's record over a recording."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ff_ros.evaluation.checks import BAD_F1
from ff_ros.evaluation.recordings.moment import Moment
from ff_ros.evaluation.tally import Histogram

MOST_ROWS = 200  # the worst are listed


@dataclass
class _Record:
    label: str = ""
    first_stamp: float = 0.0
    last_stamp: float = 0.0
    size_mm: list[int] = field(default_factory=list)
    frames: int = 0
    checks: int = 0
    missed: int = 0
    f1_sum: float = 0.0
    largest_jitter_mm: float | None = None
    replaces: int | None = None
    partners: Counter[int] = field(default_factory=Counter)  # an id's true objects, or a true object's ids

    @property
    def f1(self) -> float | None:
        return round(self.f1_sum / self.checks, 4) if self.checks else None


class ObjectRecords:
    def __init__(self, true_names: Mapping[int, str]) -> None:
        self._true_names = true_names
        self._by_id: dict[int, _Record] = {}
        self._by_truth = {key: _Record(name) for key, name in true_names.items()}
        self._jitter = Histogram()
        self._counts: Counter[str] = Counter()

    def add(self, moment: Moment) -> None:
        stamp = moment.stamp
        for found in moment.result.objects:
            record = self._by_id.setdefault(found.id, _Record(first_stamp=stamp))
            record.label, record.last_stamp, record.frames = found.label, stamp, record.frames + 1
            record.size_mm = np.rint(1000 * np.sort(found.box.size)[::-1]).astype(int).tolist()
            record.replaces = moment.replaced.get(found.id, record.replaces)
            if (jitter := moment.jitter_mm.get(found.id)) is not None:
                record.largest_jitter_mm = round(max(jitter, record.largest_jitter_mm or 0), 1)
                self._jitter.add(jitter)
        for check in moment.checks:
            records = [self._by_id[check.found.id]] if check.found else []
            if check.true_key is not None:
                records.append(true := self._by_truth[check.true_key])
                true.missed += check.found is None
                if check.found:
                    true.partners[check.found.id] += 1
                    records[0].partners[check.true_key] += 1
            for record in records:
                record.checks, record.f1_sum = record.checks + 1, record.f1_sum + check.f1
        self._counts.update(
            in_view=len(moment.in_view),
            left_out=sum(moment.left_out.values()),
            without_depth=len(moment.without_depth),
            moving=sum(bool(found.velocity.any()) for found in moment.in_view),
            checks=len(moment.checks),
            bad_checks=sum(check.f1 < BAD_F1 for check in moment.checks),
            id_changes=len(moment.replaced),
        )

    def summary(self) -> dict[str, Any]:
        counts, records = self._counts, self._by_id.values()
        sightings = sum(record.frames for record in records)
        worst_first = sorted(self._by_id.items(), key=lambda item: (item[1].f1 is None, item[1].f1, -item[1].frames))
        return {
            "coverage": {
                "checked": _fraction(sum(record.frames for record in records if record.checks), sightings),
                "moving": _fraction(counts["moving"], counts["in_view"]),
                "bad_checks": _fraction(counts["bad_checks"], counts["checks"]),
                "left_out": _fraction(counts["left_out"], counts["left_out"] + counts["in_view"]),
                "without_depth": _fraction(counts["without_depth"], counts["without_depth"] + counts["in_view"]),
            },
            "steadiness": {
                "ids": len(records),
                "id_changes": counts["id_changes"],
                "jitter_mm": self._jitter.quantile(0.95),
            },
            "objects": [self._row(key, record) for key, record in worst_first[:MOST_ROWS]],
            "true_objects": [
                {"name": true.label, "ids": sorted(true.partners)[:MOST_ROWS]}
                | {"frames": true.checks, "missed": true.missed, "f1": true.f1}
                for true in self._by_truth.values()
            ],
        }

    def _row(self, key: int, record: _Record) -> dict[str, Any]:
        names = ("label", "first_stamp", "last_stamp", "frames", "size_mm", "f1", "largest_jitter_mm", "replaces")
        true_name = self._true_names[record.partners.most_common(1)[0][0]] if record.partners else None
        return {"id": key, "true_object": true_name} | {name: getattr(record, name) for name in names}


def _fraction(part: int, whole: int) -> float:
    return round(part / max(whole, 1), 4)
