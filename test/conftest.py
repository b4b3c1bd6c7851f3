import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import ff_ros  # noqa: F401 (before any test loads torch, so that its threads share the cores)

# Before any node starts: stay on this machine, in a domain of our own, and catch badly typed message fields.
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"
os.environ.update(
    ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_DOMAIN_ID=str(20 + os.getpid() % 80), ROS_PYTHON_CHECK_FIELDS="1"
)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--allowed-skips", type=Path, help="fail on any skip whose reason is not listed in this file")


def pytest_sessionfinish(session):
    if (listing := session.config.getoption("--allowed-skips")) is None:
        return
    allowed = [phrase for line in listing.read_text().splitlines() if (phrase := line.split("#")[0].strip())]
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    for report in reporter.stats.get("skipped", []):
        reason = report.longrepr[2]
        if not any(phrase in reason for phrase in allowed):
            reporter.write_line(f"\n{report.nodeid} may not skip. {reason}", red=True)
            session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def shared_data():
    """Real recordings with ground truth. They are other people's, so they are not in this repository."""
    folder = Path(os.environ.get("FF_ROS_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no outside data at {folder}; set FF_ROS_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def ros():
    rclpy = pytest.importorskip("rclpy")
    rclpy.init(args=[])
    yield rclpy
    rclpy.try_shutdown()


@pytest.fixture(scope="session")
def scene():
    from ff_ros.simulation.tabletop import tabletop

    return tabletop()


@pytest.fixture(scope="session")
def frame(scene):
    """Five objects, with colour, true labels and the camera's pose."""
    from ff_ros.simulation.tabletop import camera_of, film, orbit

    return film(scene, orbit(0), camera_of(), np.random.default_rng(2))


@pytest.fixture(scope="session")
def pipeline():
    from ff_ros import Pipeline

    return Pipeline(device="cpu")
