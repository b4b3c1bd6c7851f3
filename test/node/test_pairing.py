import threading
import time

from helpers import header

from ff_ros.io.bags.bag import bag_messages
from ff_ros.io.ros.bundle import seconds_of
from ff_ros.io.ros.camera_messages import camera_messages
from ff_ros.io.ros.stream import FrameStream
from ff_ros.nodes.completion.prefetch import Prefetcher
from ff_ros.settings import StreamSettings


def two_frames_without(lost, frame):
    """A stream whose second frame lacks the message of that role."""
    stream = FrameStream(StreamSettings(), {}, print)
    for seconds in (1.0, 1.2):
        for role, message in camera_messages(bag_messages, frame, header(seconds)).items():
            if (role, seconds) != (lost, 1.2):
                stream.add(role, message, seconds)
    return stream


def test_after_a_stall_a_frame_whose_colour_is_still_on_its_way_is_not_served_without_it(frame):
    bundle = two_frames_without("color", frame).take_newest(1.2)
    assert (seconds_of(bundle.message), "color" in bundle.beside) == (1.0, True)


def test_a_frame_whose_camera_info_was_lost_does_not_wait_for_it(frame):
    assert seconds_of(two_frames_without("camera_info", frame).take_newest(1.21).message) == 1.2


def test_the_next_frame_is_fetched_during_the_work_on_this_one():
    fetched = threading.Event()
    prefetcher = Prefetcher(lambda: fetched.set() or "frame")
    with prefetcher.meanwhile():
        assert fetched.wait(5)
        time.sleep(1)
    assert (prefetcher.take().result(), prefetcher.take()) == ("frame", None)
    fetched.clear()
    with prefetcher.meanwhile():  # it now expects a second of work, and holds back until that ends
        assert not fetched.wait(0.05)
    assert prefetcher.take().result(0.5) == "frame"
