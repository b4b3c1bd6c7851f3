"""review.html, in a real browser."""

import base64
import io
import json
import re
import shutil

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.ndimage import label

from ff_ros.cli.main import main
from ff_ros.geometry.transforms import shift
from ff_ros.io.files.shapes import write_ply
from ff_ros.io.ros.clouds import table_of
from ff_ros.simulation.fractures.scans import broken_object, pose_error

ODD_NAME = "<img src=x onerror=alert(1)> $data \\u003c.ply"
NAMES = [ODD_NAME, "b.ply", "c.ply"]
SCAN_COLOR = (200, 20, 20)


@pytest.fixture
def folder(tmp_path):
    """Three red pieces of a vase and a stray one, in millimetres and far from the origin."""
    clouds = broken_object(3, 9000, seed=0).clouds + broken_object(3, 9000, seed=5).clouds[:1]
    for name, (points, normals) in zip([*NAMES, "stray.ply"], clouds, strict=True):
        colors = np.full(points.shape, SCAN_COLOR, np.uint8)
        columns = {"x y z": 250 * points + 5e9, "nx ny nz": normals, "red green blue": colors}
        write_ply(tmp_path / "vase" / name, table_of(columns, "<f8"))
    return tmp_path / "vase"


@pytest.fixture
def page():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs Chromium")
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 650})
        faults, requests = [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on("request", lambda request: requests.append(request.url))
        yield page
        assert not faults and all(url.endswith("review.html") for url in requests)


def review(page, folder, *options):
    out = folder.parent / "out"
    assert main(["assemble", str(folder), "--out", str(out), "--rounds", "2", *options]) == 0
    page.goto((out / "vase" / "review.html").as_uri())
    return json.loads((out / "vase" / "report.json").read_text())


def picture(page):
    url = page.locator("canvas[aria-busy=false]").evaluate("canvas => canvas.toDataURL()")
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).convert("RGB")).astype(int)


def red_share(pixels):
    return np.mean(pixels[..., 0] > 3 * pixels[..., 1])


def is_seam(pixels):
    return (pixels[..., 2] < 30) & (pixels[..., 1] > 0.8 * pixels[..., 0]) & (pixels[..., 0] > 90)


def button(page, name):
    return page.get_by_role("button", name=re.compile(f"^{name}"))


def rows(page, tab):
    button(page, tab).click()
    return page.get_by_role("option")


def saved(page, path):
    with page.expect_download() as download:
        button(page, "Save").click()
    download.value.save_as(path)
    return json.loads(path.read_text())


def test_it_lists_and_draws_the_pieces_and_every_control_changes_the_picture(page, folder):
    review(page, folder)
    assert ODD_NAME in page.inner_text("body") and not page.locator("img").count()
    assert rows(page, "Pieces").count() == 5 and rows(page, "Pieces").last.inner_text().split() == [
        "stray.ply",
        "loose",
    ]
    assert red_share(picture(page)) > 0.05

    canvas = page.locator("canvas")
    for action in (
        lambda: canvas.drag_to(canvas, source_position={"x": 50, "y": 100}, target_position={"x": 200, "y": 150}),
        lambda: canvas.press("ArrowLeft"),
        lambda: canvas.press("Shift+ArrowUp"),
        lambda: button(page, "Reset view").click(),
        lambda: page.get_by_label("Draw apart").fill("1"),
        lambda: page.get_by_label("Scan colours").uncheck(),
    ):
        before = picture(page)
        action()
        assert np.mean(picture(page) != before) > 0.003
    assert red_share(picture(page)) < 0.001


def test_on_a_laptop_names_lie_on_their_pieces_and_a_seam_shows_solid_close_up(page, folder):
    review(page, folder)
    box, row = page.locator("canvas").bounding_box(), rows(page, "Joins").first.bounding_box()
    assert row["x"] + row["width"] <= box["x"] and box["width"] > 800 and box["height"] > 450
    assert page.evaluate("document.documentElement.scrollHeight <= innerHeight")
    picture(page)
    for name in page.evaluate("viewer.labels")[:2]:
        button(page, "Show all").click()
        page.mouse.click(box["x"] + name["x"], box["y"] + name["y"])
        assert page.inner_text("h2") == name["label"].removesuffix(" (loose)")

    page.get_by_label("Names").uncheck()
    page.get_by_label("Other pieces").uncheck()
    rows(page, "Joins").first.click()
    down, right = np.nonzero(is_seam(picture(page)))
    assert len(down) > 1000 and np.ptp(down) > 0.4 * box["height"]
    middle = np.hypot(down - down.mean(), right - right.mean()).argmin()
    page.mouse.move(box["x"] + int(right[middle]), box["y"] + int(down[middle]))
    page.mouse.wheel(0, -1200)
    page.wait_for_function("viewer.view !== viewer.home && viewer.view.size[0] < viewer.home.size[0] / 5")
    close = picture(page)
    assert is_seam(close)[down[middle] - 9 : down[middle] + 9, right[middle] - 9 : right[middle] + 9].any()
    is_background = close[:-40].min(2) > 230  # above the scale
    assert is_background.mean() < 0.5 and label(is_background)[1] < 10  # none shows through between the points


def test_face_colours_and_textures_are_drawn(page, tmp_path):
    folder, box = tmp_path / "vase", trimesh.creation.box((3, 2, 1)).subdivide()
    folder.mkdir()
    painted, textured = box.copy(), box.copy().apply_scale((1, 1.3, 1.6))
    painted.visual.face_colors = (*SCAN_COLOR, 255)
    skin = Image.new("RGB", (8, 8), SCAN_COLOR[::-1])
    textured.visual = trimesh.visual.TextureVisuals(uv=np.full((len(box.vertices), 2), 0.5), image=skin)
    painted.export(folder / "painted.ply")
    textured.export(folder / "textured.glb")
    review(page, folder, "--samples", "4000", "--effort", "0.1")
    assert red_share(picture(page)) > 0.01 and red_share(picture(page)[..., ::-1]) > 0.01


def test_decisions_survive_a_reload_rule_the_next_run_and_can_all_be_undone(page, folder):
    rejected, accepted = sorted(review(page, folder)["joins"], key=lambda join: join["confidence"])
    button(page, "Joins").click()
    for key in ("ArrowDown", "r", "ArrowDown", "r", "Control+z", "a"):
        page.get_by_role("listbox").press(key)
    page.reload()
    pins = folder.parent / "pins.json"
    assert [pin["rejected"] for pin in saved(page, pins)] == [True, False]
    assert "2 new" in page.get_by_role("status").inner_text()

    again = review(page, folder, "--pins", str(pins))
    (pinned,) = [join for join in again["joins"] if join["pinned"]]
    assert {pinned["source"], pinned["target"]} == {accepted["source"], accepted["target"]}
    poses = json.loads((folder.parent / "out" / "vase" / "poses.json").read_text())
    source, target = poses[rejected["source"]], poses[rejected["target"]]
    assert source["group"] != target["group"]
    guessed = np.linalg.inv(target["pose"]) @ source["pose"]
    assert pose_error(guessed, np.array(rejected["target_from_source"]))[0] > 5
    assert not page.get_by_role("status").inner_text() and len(saved(page, pins)) == 2

    for state, verb in (("rejected", "Reject"), ("accepted", "Accept")):
        rows(page, "Decisions").filter(has_text=state).click()
        button(page, verb).click()
    page.reload()
    assert saved(page, pins) == []


@pytest.mark.parametrize("cause", ["two places", "one place"])
def test_decisions_that_the_next_run_would_refuse_cannot_be_saved(page, folder, cause):
    join = review(page, folder)["joins"][0]
    rows(page, "Joins").filter(has_text=f"{join['source']} on {join['target']}").click()
    button(page, "Accept").click()
    assert button(page, "Save").is_enabled()

    pose = np.array(join["target_from_source"])
    other = join | {"target_from_source": shift(80, 0, 0) @ pose}
    if cause == "one place":
        (third,) = set(NAMES) - {join["source"], join["target"]}
        other = join | {"source": third, "target_from_source": pose}  # all the scans have one centre
    digests = page.evaluate("names => names.map((name) => PIECES.get(name).digest)", [other["source"], other["target"]])
    other |= {"target_from_source": other["target_from_source"].tolist(), "digests": digests}
    page.evaluate("join => decisions.decide(join, false)", other)
    assert cause in page.get_by_role("alert").inner_text() and button(page, "Save").is_disabled()
    (pins := folder.parent / "pins.json").write_text(json.dumps([join, other]))
    assert main(["assemble", str(folder), "--out", str(folder.parent / "out"), "--pins", str(pins)]) != 0
    button(page, "Undo").click()
    assert button(page, "Save").is_enabled()
