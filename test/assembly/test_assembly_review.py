"""review.html, in a real browser."""

import base64
import io
import json
import shutil

import numpy as np
import pytest
import trimesh
from PIL import Image

from ff_ros.cli.main import main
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
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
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
    url = page.locator("canvas").evaluate("canvas => canvas.toDataURL()")
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).convert("RGB")).astype(int)


def red_share(pixels):
    return np.mean(pixels[..., 0] > 3 * pixels[..., 1])


def saved(page, path):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save").click()
    download.value.save_as(path)
    return json.loads(path.read_text())


def test_it_draws_the_pieces_in_their_colours_and_every_control_changes_the_picture(page, folder):
    report = review(page, folder)
    assert ODD_NAME in page.inner_text("body") and not page.locator("img").count()
    assert page.locator("tr.join").count() == len(report["joins"]) + len(report["guesses"]) == 3
    assert red_share(picture(page)) > 0.05

    canvas = page.locator("canvas")
    for action in (
        lambda: canvas.drag_to(canvas, source_position={"x": 50, "y": 100}, target_position={"x": 200, "y": 150}),
        lambda: page.get_by_label("Draw apart").fill("1"),
        lambda: page.locator("tr.join .show").last.click(),
        lambda: page.locator("tr.alternative .show").last.click(),
        lambda: page.get_by_label("Scan colours").uncheck(),
    ):
        before = picture(page)
        action()
        assert np.mean(picture(page) != before) > 0.003
    assert red_share(picture(page)) < 0.001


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
    page.get_by_label("Scan colours").uncheck()
    assert red_share(picture(page)) < 0.001


def test_saved_decisions_pin_one_pose_and_ban_another_on_later_runs(page, folder):
    rejected, accepted = sorted(review(page, folder)["joins"], key=lambda join: join["confidence"])
    page.locator("tr.join .reject").nth(0).click()
    page.locator("tr.join .accept").nth(1).click()
    pins = folder.parent / "pins.json"
    decisions = saved(page, pins)

    again = review(page, folder, "--pins", str(pins))
    (pinned,) = [join for join in again["joins"] if join["pinned"]]
    assert {pinned["source"], pinned["target"]} == {accepted["source"], accepted["target"]}
    poses = json.loads((folder.parent / "out" / "vase" / "poses.json").read_text())
    source, target = poses[rejected["source"]], poses[rejected["target"]]
    assert source["group"] != target["group"]
    guessed = np.linalg.inv(target["pose"]) @ source["pose"]
    assert pose_error(guessed, np.array(rejected["target_from_source"]))[0] > 5
    assert [each["rejected"] for each in saved(page, pins)] == [each["rejected"] for each in decisions] == [True, False]
