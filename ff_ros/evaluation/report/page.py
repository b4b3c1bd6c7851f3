"""The report: metrics.json, and one HTML file that needs no network."""

import json
from collections.abc import Mapping
from pathlib import Path

from ff_ros.evaluation.checks import BAD_F1
from ff_ros.evaluation.recordings.completion import Evaluation
from ff_ros.evaluation.recordings.pictures import KEY
from ff_ros.evaluation.report.comparison import FORMAT_VERSION
from ff_ros.evaluation.report.verdict import pace
from ff_ros.io.files.owned import writing_folder
from ff_ros.io.pages.page import page_of
from ff_ros.runtime.atomic import write_text

HERE = Path(__file__).parent
SCRIPTS = [HERE / name for name in ("figures.js", "timeline.js", "frame.js", "report.js")]


def write_report(folder: Path, evaluations: Mapping[str, Evaluation]) -> None:
    metrics = {name: evaluation.metrics for name, evaluation in evaluations.items()}
    bags = [
        evaluation.metrics | {"name": name, "pace": pace(evaluation.metrics), "timeline": evaluation.timeline}
        for name, evaluation in evaluations.items()
    ]
    page = page_of("ff_ros evaluation", SCRIPTS, {"bags": bags, "key": KEY, "bad_f1": BAD_F1}, HERE / "report.css")
    with writing_folder(folder, "eval", unrecorded=_files_of_report(folder)) as draft:
        write_text(draft / "metrics.json", json.dumps({"format_version": FORMAT_VERSION, "bags": metrics}, indent=1))
        write_text(draft / "report.html", page)


def _files_of_report(folder: Path) -> tuple[str, ...]:
    """Other tools call their files the same, so the figures must be in our format."""
    try:
        is_ours = json.loads((folder / "metrics.json").read_bytes()).keys() == {"format_version", "bags"}
    except (FileNotFoundError, ValueError, AttributeError):
        return ()
    return ("metrics.json", "report.html") if is_ours else ()
