"""How a recording went, in words. It follows from metrics.json alone, and never from this machine's speed."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ff_ros.evaluation.checks import BAD_F1

GOOD, NOT_CHECKED, DOUBTFUL, POOR = LEVELS = ("good", "not checked", "doubtful", "poor")  # the worst reason decides
METHODS = {"hull": "the convex hull", "observed": "the measured points alone"}

# Each pair is where a figure becomes doubtful, and where poor.
F1 = (0.85, BAD_F1)
OBJECTS_LOST = (0.05, 0.2)  # the fraction that is missed or left out
FRAMES_LOST = (0.02, 0.2)  # the fraction that is dropped, or has a warning
IDS_LOST = (0.1, 0.4)  # changes or ghosts, for each id
NO_DEPTH = (0.1, 0.4)  # the fraction of the objects in view. A wrist camera is too near for a while in each pick
JITTER_MM = (15, 40)
MOST_SPURIOUS = 0.1  # the fraction of the objects
SAME_F1 = 0.03  # a baseline must lead by more than this to win
LEAST_CHECKED = 0.5  # the fraction of the objects
LEAST_SCORED = 0.8  # the fraction of the frames, where truth is given
LEAST_GRASPED = 0.5  # the fraction of the frames with objects
GAP_PERIODS = 5  # a camera that takes single shots has long gaps, and no fault
JOINS = (0.95, 0.7)  # the fraction of an assembly's joins that are made, and of those that are right

Metrics = Mapping[str, Any]


class Reason(NamedTuple):
    level: str
    text: str


def judge(metrics: Metrics) -> dict[str, Any]:
    """The level, and its reasons with the gravest first."""
    if "error" in metrics:
        level = POOR if "frames" in metrics or "assembly" in metrics else NOT_CHECKED
        reasons = [Reason(level, f"This recording could not be evaluated: {metrics['error']}.")]
    elif "assembly" in metrics:
        reasons = list(_of_assembly(metrics))
    else:
        parts = _of_objects, _of_shapes, _of_coverage, _of_truth, _of_frames, _of_ids, _of_grasps
        reasons = [reason for part in parts for reason in part(metrics)]
    reasons.sort(key=lambda reason: -LEVELS.index(reason.level))
    return {"level": reasons[0].level, "reasons": [reason._asdict() for reason in reasons]}


def pace(metrics: Metrics) -> dict[str, Any] | None:
    """Whether this machine keeps up with the cameras. `keeps_up` is None where the bag shows no rate."""
    stages = dict(metrics.get("latency_ms", {}))
    if not stages:
        return None
    total, rate = stages.pop("total")["mean"], sum(camera["rate_hz"] or 0 for camera in metrics["cameras"])
    slowest = max(stages, key=lambda stage: stages[stage]["mean"])
    cost = f"A frame takes {total:.0f} ms; the slowest stage is {slowest} ({stages[slowest]['mean']:.0f} ms)."
    if not rate:
        return {"keeps_up": None, "text": f"The bag shows no frame rate. {cost}"}
    cameras = "the camera's" if len(metrics["cameras"]) == 1 else "the cameras'"
    if total * rate <= 1000:
        return {"keeps_up": True, "text": f"This machine keeps up with {cameras} {rate:g} Hz. {cost}"}
    served = f"This machine would serve {1000 / total:.2g} Hz of {cameras} {rate:g}, and skip frames."
    return {"keeps_up": False, "text": f"{served} {cost}"}


def _above(value: float, limits: tuple[float, float]) -> str:
    return POOR if value > limits[1] else DOUBTFUL if value > limits[0] else GOOD


def _below(value: float, limits: tuple[float, float]) -> str:
    return POOR if value < limits[1] else DOUBTFUL if value < limits[0] else GOOD


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _percent(fraction: float) -> str:
    return "under 1%" if 0 < fraction < 0.01 else f"{fraction:.0%}"


def _most_often(counts: Mapping[str, int]) -> str:
    return max(counts, key=lambda text: counts[text]).rstrip(".")


def _of_objects(metrics: Metrics) -> Iterator[Reason]:
    empty = metrics["empty_frames"]
    if not metrics["steadiness"]["ids"]:
        yield Reason(DOUBTFUL, f"No frame has an object: {_most_often(empty)}.")
    elif empty:
        yield Reason(GOOD, f"No object is found in {_counted(sum(empty.values()), 'frame')}: {_most_often(empty)}.")
    if missing := metrics["accuracy"].get("completed", {}).get("missing"):
        missed = sorted((true for true in metrics["true_objects"] if true["missed"]), key=lambda true: -true["missed"])
        names = _listed([f"{true['name']} in {true['missed']} of {true['frames']} frames" for true in missed])
        level = _above(missing, OBJECTS_LOST)
        if level == GOOD and any(true["missed"] > (1 - BAD_F1) * true["frames"] for true in missed):
            level = DOUBTFUL  # among many objects, one that is never found is a small fraction
        yield Reason(level, f"Of the true objects, {_percent(missing)} were missed: {names}.")
    if left_out := metrics["coverage"]["left_out"]:
        limits = [name for name in ("max_objects", "max_range") if name in metrics["left_out"]]
        since = " and ".join(f"{name} is {metrics['settings'][name]:g}" for name in limits)
        text = f"Of the objects in view, {_percent(left_out)} were left out, since {since}."
        yield Reason(_above(left_out, OBJECTS_LOST), text)
    elif metrics["left_out"]:
        yield Reason(GOOD, f"Some objects were left out, as {' and '.join(metrics['left_out'])} asked.")
    if blind := metrics["coverage"]["without_depth"]:
        text = f"Of the things in view, {_percent(blind)} gave no depth, as clear, shiny, black or very near ones do."
        yield Reason(_above(blind, NO_DEPTH), text)


def _listed(items: list[str], most: int = 3) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def _of_shapes(metrics: Metrics) -> Iterator[Reason]:
    coverage = metrics["coverage"]
    if metrics["accuracy"]:
        against, scores = "the true shapes", {method: row["f1_10mm"] for method, row in metrics["accuracy"].items()}
        objects = [(_f1_when_found(true), true["name"]) for true in metrics["true_objects"]]
    elif later := metrics["later_views"]:
        # Only what the earlier view did not measure is scored, so its own points get 0 whatever happens.
        against, scores = "later views", {method: later[method]["f1"] for method in ("completed", "hull")}
        objects = [(row["f1"], f"object {row['id']}") for row in metrics["objects"]]
    else:
        return
    ours = scores.pop("completed")
    best = max(scores, key=lambda method: scores[method])
    is_beaten, level = scores[best] > ours + SAME_F1, _below(ours, F1)
    if (level == GOOD and is_beaten) or (level == POOR and _is_thinly_checked(metrics)):
        level = DOUBTFUL
    text = f"Shapes score an F1 of {ours:.2f} against {against}. The best baseline, {METHODS[best]},"
    text += f" {'does better with' if is_beaten else 'scores'} {scores[best]:.2f}."
    if level != GOOD and scores[best] > ours - SAME_F1 > 0:
        text += " So check the camera's calibration, depth_scale and stamp_offset; ff_ros doctor helps."
    yield Reason(level, text)

    bad = sorted((f1, name) for f1, name in objects if f1 is not None and f1 < BAD_F1)
    bad_checks = coverage["bad_checks"] - metrics["accuracy"].get("completed", {}).get("missing", 0)
    if bad:
        names = _listed([f"{name} (F1 {f1:.2f})" for f1, name in bad])
        yield Reason(DOUBTFUL, f"Badly shaped: {names}.")
    elif bad_checks > 0:
        level = DOUBTFUL if bad_checks > OBJECTS_LOST[0] else GOOD
        yield Reason(level, f"At times a shape is bad: in {_percent(bad_checks)} of the checks.")


def _f1_when_found(true: Metrics) -> float | None:
    found = true["frames"] - true["missed"]
    return true["f1"] * true["frames"] / found if found else None


def _is_thinly_checked(metrics: Metrics) -> bool:
    return not metrics["truth"] and metrics["coverage"]["checked"] < LEAST_CHECKED


def _of_coverage(metrics: Metrics) -> Iterator[Reason]:
    if not metrics["steadiness"]["ids"] or not _is_thinly_checked(metrics):
        return
    checked, moving = metrics["coverage"]["checked"], metrics["coverage"]["moving"]
    text = f"Later views checked only {_percent(checked)} of the objects." if checked else "No shape could be checked."
    text += " Give --truth, or move the camera 45 degrees round still objects, with its pose on /tf."
    if moving > 1 - LEAST_CHECKED:
        text += f" Of the objects, {_percent(moving)} moved; if they really stood still, that pose is wrong or absent."
    yield Reason(NOT_CHECKED, text)


def _of_truth(metrics: Metrics) -> Iterator[Reason]:
    if not (truth := metrics["truth"]):
        return
    scored, unscored = truth["frames_scored"], sum(truth["unscored"].values())
    why = _most_often(truth["unscored"]) if unscored else "no frame shows a true object"
    if not scored:
        yield Reason(DOUBTFUL, f"The truth that was given could not be used: {why}.")
    elif unscored:
        level = DOUBTFUL if scored < LEAST_SCORED * (scored + unscored) else GOOD
        yield Reason(level, f"The truth could not be used in {unscored} of {scored + unscored} frames: {why}.")
    if scored and (unseen := [true["name"] for true in metrics["true_objects"] if not true["frames"]]):
        yield Reason(GOOD, f"Not scored, since no frame shows them where the truth puts them: {_listed(unseen)}.")


def _of_frames(metrics: Metrics) -> Iterator[Reason]:
    frames = metrics["frames"]
    if frames["dropped"]:
        level = _above((frames["dropped"] - metrics["drops_at_ends"]) / frames["recorded"], FRAMES_LOST)
        ends = f", {metrics['drops_at_ends']} of them at the bag's ends" if metrics["drops_at_ends"] else ""
        lost = f"Dropped: {frames['dropped']} of {frames['recorded']} frames{ends}"
        yield Reason(level, f"{lost}. The usual cause: {_most_often(metrics['drops'])}.")
    for camera in metrics["cameras"]:
        gap, timeout = camera["longest_gap_s"], metrics["settings"]["camera_timeout"]
        if gap > timeout and gap * (camera["rate_hz"] or 0) > GAP_PERIODS:
            name = f"camera {camera['name']}".rstrip()
            yield Reason(DOUBTFUL, f"The {name} sent nothing for {gap:g} s, which is beyond camera_timeout.")
    for warning, count in metrics["warnings"].items():
        level = DOUBTFUL if count > FRAMES_LOST[0] * frames["served"] else GOOD
        yield Reason(level, f"Warning in {_counted(count, 'frame')}: {warning}.")
    yield from _of_damage(metrics)


def _of_damage(metrics: Metrics) -> Iterator[Reason]:
    return (Reason(DOUBTFUL, f"Only a part of the bag was read: {damage}.") for damage in metrics["damage"])


def _of_ids(metrics: Metrics) -> Iterator[Reason]:
    tracking, ids = metrics["tracking"].get("completed", {}), max(metrics["steadiness"]["ids"], 1)
    if changes := tracking.get("id_switches", metrics["steadiness"]["id_changes"]):
        text = f"An object changed its id {_counted(changes, 'time')}, among {_counted(ids, 'id')}."
        yield Reason(_above(changes / ids, IDS_LOST), text)
    if ghosts := tracking.get("ghosts"):
        yield Reason(
            _above(ghosts / ids, IDS_LOST), f"Of {ids} ids, {ghosts} stayed where no true object was any more."
        )
    if spurious := tracking.get("spurious"):
        level = DOUBTFUL if 1 - metrics["coverage"]["checked"] > MOST_SPURIOUS else GOOD
        yield Reason(level, f"Of {ids} ids, {spurious} matched no true object: spurious, or absent from the truth.")
    if (jitter := metrics["steadiness"]["jitter_mm"] or 0) > JITTER_MM[0]:
        yield Reason(_above(jitter, JITTER_MM), f"The centres of still objects jump by {jitter:.0f} mm between frames.")


def _of_grasps(metrics: Metrics) -> Iterator[Reason]:
    if grasps := metrics["grasps"]:
        why = f" Otherwise, most often: {_most_often(grasps['why_none'])}." if grasps["why_none"] else ""
        text = f"The target has a grasp in {_percent(grasps['found'])} of the frames with objects.{why}"
        yield Reason(DOUBTFUL if grasps["found"] < LEAST_GRASPED else GOOD, text)


def _of_assembly(metrics: Metrics) -> Iterator[Reason]:
    figures = metrics["assembly"]["assembled"]
    made = f"The solver is sure of {figures['joined']:.0%} of the joins between {figures['pieces']:.0f} pieces."
    yield Reason(_below(figures["joined"], JOINS), made)
    if "join_precision" in figures:
        right = figures["join_precision"]
        yield Reason(_below(right, JOINS), f"Of those joins, {right:.0%} are right.")
    else:
        yield Reason(NOT_CHECKED, "No join was checked. That needs --truth, with the joined pieces' poses.")
    for reason, count in metrics["drops"].items():
        yield Reason(DOUBTFUL, f"Dropped: {_counted(count, 'cloud')}. The cause: {reason}.")
    yield from _of_damage(metrics)
