"""The completion node's result topics. What can be read on them is current, or has been withdrawn."""

import threading
import time
from collections.abc import Callable
from functools import partial

from ff_ros.io.ros.outputs.answer import Answer
from ff_ros.io.ros.outputs.topics import TOPICS
from ff_ros.nodes.messages import messages
from ff_ros.nodes.serving import ServingNode

TF_QUEUE = 10


class ResultTopics:
    def __init__(self, node: ServingNode, tf_topic: str) -> None:
        self.epoch = 0  # a result whose frame was taken in an earlier one is void
        self._sent_at = 0.0
        self.why_withdrawn = ""
        self.standing: Answer | None = None
        self._lock = threading.Lock()  # the sender sends, and the executor withdraws
        self._outputs = {
            name: node.advertise(tf_topic, topic.kind, TF_QUEUE) if name == "/tf" else node.advertise(name, topic.kind)
            for name, topic in TOPICS.items()
        }

    def send(self, answer: Answer, epoch: int, keep: bool) -> bool:
        """False if the answer is void. With `keep`, every topic is built, for subscribers that come later."""
        with self._lock:
            if epoch != self.epoch:
                return False
            self.standing, self.why_withdrawn = answer, ""
            self._publish(answer, keep)
            self._sent_at = time.monotonic()
        return True

    def withdraw(self, reason: str) -> None:
        """Call it from the executor. Results that are still on their way become void."""
        self.epoch += 1
        with self._lock:
            self._withdraw(reason)

    def withdraw_if(self, is_stale: Callable[[float], bool], reason: str) -> None:
        """Call it from the executor. `is_stale` gets the monotonic time at which the last result was sent."""
        if self._lock.acquire(blocking=False):  # else a new result is being sent
            try:
                if is_stale(self._sent_at):
                    self._withdraw(reason)
            finally:
                self._lock.release()

    def _withdraw(self, reason: str) -> None:
        standing, self.standing = self.standing, None
        if standing:
            self.why_withdrawn = f"the last result is withdrawn: {reason}"
            self._publish(standing.withdrawn(), keep=False)
            for output in self._outputs.values():
                output.drop_outdated()

    def _publish(self, answer: Answer, keep: bool) -> None:
        for name, topic in TOPICS.items():
            try:
                self._outputs[name].send(partial(topic.build, messages, answer), keep)
            except Exception:
                for output in self._outputs.values():  # or those after it would keep an older result
                    output.publish(None)
                raise
