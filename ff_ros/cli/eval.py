"""`ff_ros eval`."""

import argparse
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from ff_ros.cli.options.bags import add_bag_arguments, topics_from
from ff_ros.cli.options.settings import add_settings_arguments, cell_settings_from, settings_from
from ff_ros.cli.options.settings_file import read_settings_file
from ff_ros.errors import InputError
from ff_ros.settings import NodeSettings, StreamSettings

if TYPE_CHECKING:
    from ff_ros.evaluation.recordings.completion import Evaluation
    from ff_ros.io.bags.bag import Bag

CELL_SETTINGS = ("cameras", "held", "target_id", "padding", "pick_region", "camera_timeout")
FEWEST_PICTURES = 6  # of a bag, however many share the page


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("bags", nargs="+", type=Path, metavar="BAG", help="a ROS 2 bag's folder, or an .mcap, .db3 or .bag file")
    add("--out", type=Path, required=True, metavar="DIR", help="for report.html and metrics.json")
    add("--truth", type=Path, metavar="JSON", help="true meshes and poses (default: truth.json in the bag's folder)")
    add("--baseline", type=Path, metavar="JSON", help="an earlier metrics.json; exit with 1 if anything is worse now")
    add("--write-bag", action="store_true", help="also write the results to DIR/<bag name>_results")
    add("--remap", action="append", default=[], metavar="CAMERA/INPUT:=TOPIC", help="a topic of one of --cameras")
    add("--fragments", metavar="TOPIC", help="evaluate assembly on this cloud (default: if the bag has no other input)")
    add("--assembly-config", type=Path, metavar="FILE", help="a YAML or ROS parameter file for assembly")
    add_bag_arguments(parser)
    add_settings_arguments(parser, NodeSettings, only={*StreamSettings.model_fields, *CELL_SETTINGS})


def run(arguments: argparse.Namespace) -> int:
    """The exit status is 1 if a bag could not be evaluated, or is worse than its baseline."""
    settings = _settings(arguments)

    from ff_ros.evaluation.recordings.completion import Evaluation
    from ff_ros.evaluation.report.comparison import WORSE, compare, read_baseline
    from ff_ros.evaluation.report.page import write_report
    from ff_ros.evaluation.report.verdict import judge

    out, paths = arguments.out.expanduser(), _by_name(arguments.bags)
    if arguments.baseline and arguments.baseline.expanduser().resolve() == (out / "metrics.json").resolve():
        raise InputError(f"the results would replace the baseline {arguments.baseline}; copy it, or write elsewhere")
    baselines = read_baseline(arguments.baseline.expanduser(), paths) if arguments.baseline else {}
    out.mkdir(parents=True, exist_ok=True)  # fail now, not after the replay
    evaluations, has_failed = {}, False
    for name, path in paths.items():
        try:
            evaluations[name] = _evaluate(path, out / f"{name}_results", arguments, settings)
        except (InputError, OSError) as error:
            evaluations[name] = Evaluation({"error": str(error)})
        metrics = evaluations[name].metrics
        metrics["verdict"] = judge(metrics)
        if name in baselines:
            metrics["baseline"] = compare(baselines[name], metrics)
        elif baselines:
            metrics.setdefault("notes", []).append("the baseline has no bag of this name, so nothing is compared")
        has_failed |= "error" in metrics or metrics.get("baseline", {}).get("change") == WORSE
        _print_summary(name, metrics)
    if any("settings" in evaluation.metrics for evaluation in evaluations.values()):
        write_report(out, evaluations)
        print(f"saved {out / 'report.html'} and metrics.json")
    return int(has_failed)


def _is_one_camera(arguments: argparse.Namespace) -> bool:
    return bool(arguments.depth or arguments.points)


def _settings(arguments: argparse.Namespace) -> NodeSettings:
    from ff_ros.grasping import gripper_of

    is_one = _is_one_camera(arguments)
    settings = settings_from(arguments, NodeSettings, "completion") if is_one else cell_settings_from(arguments)
    if settings.gripper:
        gripper_of(settings.gripper)
    if malformed := [remap for remap in arguments.remap if ":=" not in remap]:
        raise InputError(f"--remap needs CAMERA/INPUT:=TOPIC, such as wrist/depth:=/d405/depth, not {malformed[0]!r}")
    return settings


def _by_name(bags: list[Path]) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for number, path in enumerate((path.expanduser() for path in bags), 1):
        name = path.resolve().name
        paths[f"{name}_{number}" if name in paths else name] = path
    return paths


def _evaluate(path: Path, results: Path, arguments: argparse.Namespace, settings: NodeSettings) -> "Evaluation":
    from ff_ros.evaluation.recordings.completion import evaluate
    from ff_ros.evaluation.recordings.timeline import MOST_PICTURES
    from ff_ros.evaluation.truth import read_truth_file
    from ff_ros.io.bags.bag import Bag
    from ff_ros.io.bags.replay import Replay
    from ff_ros.io.bags.topics import fragments_topic
    from ff_ros.io.bags.writer import writing_bag

    bag = Bag(path)
    truth_file = arguments.truth or (path / "truth.json" if (path / "truth.json").is_file() else None)
    if topic := fragments_topic(bag, arguments.fragments):
        return _evaluate_assembly(bag, topic, truth_file, arguments.assembly_config)
    truth = read_truth_file(truth_file) if truth_file else {}
    topics = topics_from(arguments) | dict(remap.split(":=", 1) for remap in arguments.remap)
    replay = Replay(bag, settings, topics, tuple(arguments.intrinsics), as_cell=not _is_one_camera(arguments))
    with writing_bag(results) if arguments.write_bag else nullcontext() as write:
        evaluation = evaluate(replay, truth, write, max(MOST_PICTURES // len(arguments.bags), FEWEST_PICTURES))
    if not evaluation.metrics["frames"]["served"]:
        evaluation.metrics["error"] = "no frame could be served: " + "; ".join(evaluation.metrics["drops"])
    return evaluation


def _evaluate_assembly(bag: "Bag", topic: str, truth_file: Path | None, config: Path | None) -> "Evaluation":
    from ff_ros.assembly.settings import AssemblyNodeSettings
    from ff_ros.evaluation.recordings.pieces import evaluate_pieces, read_true_poses

    settings = AssemblyNodeSettings.checked(read_settings_file(config, "assembly") if config else {})
    return evaluate_pieces(bag, topic, read_true_poses(truth_file) if truth_file else {}, settings)


def _print_summary(name: str, metrics: dict) -> None:
    from ff_ros.evaluation.report.comparison import BETTER, WORSE
    from ff_ros.evaluation.report.verdict import pace

    for fault in [*metrics.get("notes", ()), *filter(None, [metrics.get("error")])]:
        print(f"{name}: {fault}", file=sys.stderr)
    if "frames" in metrics:
        print(f"{name}: served {metrics['frames']['served']} of {metrics['frames']['recorded']} frames")
    print(f"{name}: {metrics['verdict']['level']}")
    for reason in metrics["verdict"]["reasons"]:
        print(f"  {reason['level']:<12}{reason['text']}")
    if speed := pace(metrics):
        print(f"  {'speed':<12}{speed['text']}")
    if baseline := metrics.get("baseline"):
        print(f"{name}: {baseline['change']} against the baseline's {baseline['bag']}")
        for row in (row for row in baseline["figures"] if row["change"] in (BETTER, WORSE)):
            now = "not measured" if row["now"] is None else row["now"]
            print(f"  {row['change']:<12}{row['figure']}: {row['before']} before, {now} now")
