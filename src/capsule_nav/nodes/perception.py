"""From the camera's frames to percepts. On the wall clock it takes the newest frame, and nothing waits for it."""

from collections.abc import Iterator

from capsule_nav.bags import readers, topics
from capsule_nav.nodes import messages
from capsule_nav.nodes.diagnostics import Diagnostics
from capsule_nav.nodes.inputs import every_capsule, next_capsule
from capsule_nav.nodes.lifeline import Assignment
from capsule_nav.nodes.port import Port
from capsule_nav.perception.perceiver import Perceiver
from capsule_nav.runs.sensing import Seeing
from capsule_nav.signals import Percept


def run(port: Port, assignment: Assignment) -> None:
    job, diagnostics = assignment.job, Diagnostics(port)
    perceiver, shown = job.perceiver() if job.options.perception else None, None
    port.connect()
    for percept in _live(port, perceiver) if port.live else _simulated(port, perceiver):
        port.publish(topics.PERCEPT, messages.write_percept(percept))
        level = messages.WARN if percept.trouble else messages.OK
        diagnostics.say(percept.time, level, percept.trouble or "seeing", landmarks=list(percept.landmarks))
        if shown != (shown := [mark.seen_at for mark in percept.landmarks.values()]):
            port.publish(topics.LANDMARKS, messages.write_landmarks(percept))


def _simulated(port: Port, perceiver: Perceiver | None) -> Iterator[Percept]:
    """Each percept in the cycle in which it takes effect."""
    seeing, in_force = Seeing(perceiver) if perceiver else None, 0
    while True:
        stamp, capsule = next_capsule(port)
        now = readers.time_at(stamp)
        images = port.through(topics.IMAGE, readers.nanoseconds(port.at(topics.CAMERA_CYCLE, stamp).time_ref))
        percept = seeing.update(capsule, list(map(readers.read_image, images[-1:])), now) if seeing else None
        if percept and readers.stamp_of(percept.time) > in_force:
            in_force = readers.stamp_of(percept.time)
            yield percept
        port.publish(topics.PERCEPT_CYCLE, messages.write_cycle(now, in_force, "percept"))


def _live(port: Port, perceiver: Perceiver | None) -> Iterator[Percept]:
    """Until the operator arms, the capsule may be in somebody's hand. Its frames are then checked, and no more."""
    armed = False
    while True:
        cycles = every_capsule(port)
        if operation := port.newest(topics.OPERATION):
            armed = readers.read_values(operation)["state"] != "idle"
        # A frame needs the poses on both sides of its time.
        image = port.newest(topics.IMAGE, cycles[-1][0])
        for _, capsule in cycles:
            if perceiver and capsule and armed:
                perceiver.add_pose(capsule)
        if perceiver and image:
            yield perceiver.update(readers.read_image(image))
