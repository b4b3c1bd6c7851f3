"""Which of a recording's TF topics place its camera."""

import re
from dataclasses import dataclass, field

from ff_ros.errors import InputError
from ff_ros.io.bags.bag import Recording, Tree
from ff_ros.io.bags.topics import nearness

FIXED_FRAME = re.compile(r"(.*/)?(odom|world)")  # REP 105: map may jump


@dataclass
class ChosenTransforms:
    topics: list[str] = field(default_factory=list)  # the nearest to the camera first, each less any `_static`
    tree: Tree = field(default_factory=Tree)
    notes: list[str] = field(default_factory=list)

    def frames_above(self, frame: str) -> list[str]:
        """The frame and its ancestors, up to a fixed frame or the root."""
        parents, chain = self.tree.parents, [frame]
        while not FIXED_FRAME.fullmatch(chain[-1]) and parents.get(chain[-1], frame) not in chain:
            chain.append(parents[chain[-1]])
        return chain

    def fixed_frame(self, sensor: str) -> str:
        """A frame in which a moving sensor's pose is recorded, or "" if the recording shows no motion."""
        chain = self.frames_above(sensor)
        return chain[-1] if self.tree.moving_parents.keys() & chain[:-1] else ""


def choose_transforms(recording: Recording, camera_topic: str, given: str) -> ChosenTransforms:
    """The topic that is `given`; or else all, but for those that place a frame which a nearer one has placed.

    Robots that share a recording often have the same frames, each on a topic in its own namespace.
    """

    def rank(topic: str) -> tuple[tuple[int, int], bool]:
        return nearness(topic, camera_topic), topic.split("/")[-1] == "tf"

    offered = [topic for topic in recording.trees if not given or topic.strip("/") == given.strip("/")]
    if given and not offered:
        raise InputError(f"there is no TF topic {given}; there is {', '.join(recording.trees) or 'none'}")
    chosen = ChosenTransforms()
    for topic in sorted(offered, key=rank, reverse=True):
        tree = recording.trees[topic]
        rival = next((name for name in chosen.topics if recording.trees[name].parents.keys() & tree.parents), None)
        if rival is None:
            chosen.topics.append(topic)
            chosen.tree.static |= tree.static
            chosen.tree.moving_parents |= tree.moving_parents
        elif rank(rival) == rank(topic):
            raise InputError(f"{rival} and {topic} place the same frames; pass --tf-topic with the camera's")
        else:
            chosen.notes.append(f"{topic} is left out, since it places the same frames as {rival}")
    return chosen
