import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

# Before any node starts: stay on this machine, in a domain of our own, and catch badly typed message fields.
os.environ.update(
    ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_DOMAIN_ID=str(20 + os.getpid() % 80), ROS_PYTHON_CHECK_FIELDS="1"
)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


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
