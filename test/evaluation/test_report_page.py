"""report.html, in a real browser."""

import json
import shutil
from dataclasses import replace

import pytest
from recordings import circling, evaluated, record, write_truth

from ff_ros import Pipeline
from ff_ros.evaluation.recordings import timeline

ODD_NAME = "<img src=x onerror=document.title='owned'> $data"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Of a bag with missed objects and a blank frame, one that nothing checks, and one that is no bag."""
    folder = tmp_path_factory.mktemp("report")
    frames = [replace(frame, depth=frame.depth * (index != 1)) for index, frame in enumerate(circling((0, 5, 10)))]
    bad = record(folder / ODD_NAME, frames)
    write_truth(bad / "truth.json", names="<b>{}.ply")
    (folder / "notes.bag").write_text("hello")
    still = record(folder / "still", circling((0,)))
    update = Pipeline.update

    def with_odd_labels(pipeline, frame):
        result = update(pipeline, frame)
        return replace(result, objects=[replace(found, label=f"</script>{ODD_NAME}") for found in result.objects])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Pipeline, "update", with_odd_labels)
        evaluated(folder, folder / "notes.bag", still, bad, "--max-range", 0.72, status=1)
    return folder / "report.html"


@pytest.fixture(scope="module")
def page(report):
    playwright = pytest.importorskip("playwright.sync_api", reason="needs Chromium")
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page, faults, requests = browser.new_page(viewport={"width": 1280, "height": 650}), [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        yield page
        assert (faults, requests, page.title()) == ([], [report.as_uri()], "ff_ros evaluation")


def test_the_overview_puts_the_worst_bag_first_and_names_stay_text(page):
    assert page.locator(".overview a").all_inner_texts() == [ODD_NAME, "notes.bag", "still"]
    assert page.locator(".overview .badge").all_inner_texts() == ["poor", "not checked", "not checked"]
    assert "were missed: <b>1.ply" in page.inner_text("#bag-2 .verdict")
    assert page.inner_text("#bag-1 .wide button") == f"1 </script>{ODD_NAME}"
    assert "is not a bag" in page.inner_text("#bag-0 .verdict")


def test_the_timeline_leads_to_a_dropped_frame_and_to_a_frames_image(page):
    bag = page.locator("#bag-2")
    bag.locator(".timeline").scroll_into_view_if_needed()

    def choose(mark):
        box = mark.bounding_box()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + 5)
        return bag.locator(".chosen").inner_text()

    dropped = choose(bag.locator("rect.dropped"))
    assert "Stamp 1000.500" in dropped and "no valid pixels" in dropped
    assert not bag.locator("img").is_visible()
    assert "<b>1.ply is missed" in choose(bag.locator("rect.bad").last)
    assert bag.locator("img").get_attribute("alt") == "The frame at stamp 1001.000"
    assert (bag.locator("polygon.missed").count(), bag.locator(".picture span.found").count()) == (2, 3)
    page.keyboard.press("Home")
    assert bag.locator("img").get_attribute("alt") == "The frame at stamp 1000.000"


def test_the_shapes_turn_and_the_wheel_over_them_scrolls_the_page(page):
    canvas = page.locator("#bag-2 canvas")
    canvas.hover()
    before = page.evaluate("scrollY")
    page.mouse.wheel(0, 100)
    page.wait_for_function(f"scrollY > {before}")
    picture = canvas.screenshot()
    canvas.drag_to(canvas, source_position={"x": 50, "y": 100}, target_position={"x": 200, "y": 100})
    assert canvas.screenshot() != picture


def test_nothing_overflows_a_narrow_window(page):
    page.set_viewport_size({"width": 380, "height": 650})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_a_long_bag_keeps_a_bounded_timeline_with_its_worst_frame_and_all_its_drops(monkeypatch, tmp_path):
    monkeypatch.setattr(timeline, "MOST_POINTS", 4)
    monkeypatch.setattr(timeline, "MOST_PICTURES", 2)
    monkeypatch.setattr("ff_ros.cli.eval.FEWEST_PICTURES", 1)
    frames = list(circling((0,) * 11))
    frames[2:4] = [replace(frame, depth=0 * frame.depth) for frame in frames[2:4]]
    frames[10] = replace(frames[10], labels=frames[10].labels + 5 * (frames[10].labels == 3))
    evaluated(tmp_path, record(tmp_path / "bag", frames, with_labels=True), "--labels", "/camera/labels")
    text = (tmp_path / "report.html").read_text().split('id="data">')[1].split("</script>")[0]
    kept = json.loads(text)["bags"][0]["timeline"]
    assert (len(kept["points"]), len(kept["pictures"]), sum(drop["count"] for drop in kept["drops"])) == (4, 2, 2)
    assert (kept["pictures"][1]["stamp"], kept["pictures"][1]["faults"]) == (1005, ["id 3 becomes 8"])
