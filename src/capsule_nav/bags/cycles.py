"""A bag's readings, grouped into the control cycles in which the live scan took them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from capsule_nav.bags import readers, topics
from capsule_nav.bags.contents import Contents
from capsule_nav.bags.decoding import AFTER_STAMP, UNREADABLE, SensorDecoder, decoded
from capsule_nav.bags.topics import CYCLE, FIELD, JOINTS, Topic
from capsule_nav.errors import InputError
from capsule_nav.perception.perceiver import Perceiver
from capsule_nav.reference import Reference
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArmState, ArrayFrame, CameraFrame, Percept, ScanStatus, TrueState

PATIENCE = 500_000_000  # nanoseconds without a recorded cycle, after which the joints' stamps give them
WAITING = 600  # messages kept of a topic that goes on while the joints are silent
GIVE_UP_AFTER = 200  # unreadable messages on a sensor's topic, before any readable one


@dataclass(frozen=True, slots=True)
class Image:
    """Still compressed."""

    time: float
    message: Any

    def frame(self) -> CameraFrame:
        return CameraFrame(self.time, readers.read_image(self.message).image)


@dataclass(frozen=True, slots=True)
class Cycle:
    """What came since the last cycle, oldest first, and the plan that is in force. There is always an arm state."""

    arm: list[ArmState]
    frames: list[ArrayFrame]
    images: list[Image]
    percepts: list[Percept]
    truth: list[tuple[TrueState, ArmState]]
    reference: Reference | None
    status: ScanStatus


class Cycles:
    """`also` may name IMAGE, PERCEPT and TRUTH, which are otherwise left empty. Times are on the scan's clock."""

    def __init__(self, bag: Contents, rig: Rig, also: Iterable[Topic] = (), as_recorded: bool = True) -> None:
        self._bag, self._rig = bag, rig
        self._plan = topics.SAMPLES if topics.SAMPLES in bag else topics.REFERENCE
        wanted = [JOINTS, FIELD, topics.STATUS, self._plan, *also]
        self._true_joints = topics.TRUTH in wanted and topics.TRUE_JOINTS in bag
        wanted += [topics.TRUE_JOINTS] * self._true_joints + [CYCLE] * (as_recorded and CYCLE in bag)
        self._waiting: dict[Topic, deque[tuple[int, bytes]]] = {topic: deque(maxlen=WAITING) for topic in wanted}
        self._decoders = {topic: SensorDecoder(topic) for topic in (JOINTS, FIELD)}
        self._readable: set[Topic] = set()
        self._reference: Reference | None = None
        self._status, self._status_bytes = ScanStatus("scanning"), b""
        self._references_named = self._references_taken = 0

    def __iter__(self) -> Iterator[Cycle]:
        for stamp, newest_frame in self._ends():
            with readers.counting_from(self._bag.zero):
                cycle = self._cycle(stamp, newest_frame)
            if cycle is not None:
                yield cycle
                if cycle.status.phase == "ended" and not cycle.status.fault:
                    return

    def _ends(self) -> Iterator[tuple[int, int]]:
        """Each cycle's stamp and that of its last array frame, once every message up to them is waiting."""
        due: deque[tuple[int, int]] = deque()
        period, zero = round(self._rig.loop.period * 1e9), self._bag.zero
        patience, own_at = PATIENCE if CYCLE in self._waiting else 0, None
        for topic, stamp, data in self._bag.in_order(self._waiting):
            while due and stamp > max(due[0]):
                yield due.popleft()
            if topic is CYCLE:
                for newest_frame in self._read(topic, data, lambda message: readers.nanoseconds(message.time_ref)):
                    due.append((stamp, min(newest_frame, stamp + PATIENCE)))
                    own_at = stamp + PATIENCE
                continue
            self._waiting[topic].append((stamp, data))
            if topic is JOINTS and stamp >= (own_at := own_at or stamp + patience):
                due.append((stamp, stamp))
                own_at = stamp + period - (stamp - zero) % period
        yield from due

    def _cycle(self, stamp: int, newest_frame: int) -> Cycle | None:
        if not (arm := self._take(JOINTS, stamp, _read_arm)):
            return None
        frames = self._take(FIELD, newest_frame, self._read_frame)
        images = self._take(topics.IMAGE, stamp, lambda message: Image(readers.time_of(message), message))
        # A percept has its frame's stamp, and all but the first took effect later.
        delay = round(Perceiver.DELAY * 1e9) if topics.PERCEPT in self._readable else 0
        percepts = self._take(topics.PERCEPT, stamp - delay, readers.read_percept)
        self._follow_plan(stamp)
        return Cycle(arm, frames, images, percepts, self._truth(stamp, arm), self._reference, self._status)

    def _follow_plan(self, stamp: int) -> None:
        waiting = self._waiting[topics.STATUS]
        while waiting and waiting[0][0] <= stamp:
            # Most differ from the last only in their stamp.
            if (data := waiting.popleft()[1])[AFTER_STAMP:] != self._status_bytes:
                self._status_bytes = data[AFTER_STAMP:]
                for status in self._read(topics.STATUS, data, readers.read_status):
                    self._status, self._references_named = status
        plans, read = self._waiting[self._plan], readers.read_samples
        if self._plan is topics.REFERENCE:
            read = readers.read_reference
        while plans and (self._references_taken < self._references_named or not self._status_bytes):
            self._references_taken += 1
            self._reference = next(iter(self._read(self._plan, plans.popleft()[1], read)), self._reference)

    def _truth(self, stamp: int, arm: list[ArmState]) -> list[tuple[TrueState, ArmState]]:
        truth = self._take(topics.TRUTH, stamp, lambda message: readers.read_truth(message, self._rig.epm.moment))
        joints = self._take(topics.TRUE_JOINTS, stamp, _read_arm) if self._true_joints else arm
        return [(state, each) for state in truth for each in joints if each.time == state.time]

    def _take(self, topic: Topic, stamp: int, read: Callable[[Any], Any]) -> list[Any]:
        waiting, taken = self._waiting.get(topic), []
        while waiting and waiting[0][0] <= stamp:
            taken += self._read(topic, waiting.popleft()[1], read)
        return taken

    def _read(self, topic: Topic, data: bytes, read: Callable[[Any], Any]) -> list[Any]:
        """Empty if the message is not as ours are."""
        try:
            signal = read(self._decoders[topic](data) if topic in self._decoders else decoded(topic, data))
        except UNREADABLE as error:
            key = topic, "could not be read"
            self._bag.skipped[key] += 1
            if topic in (JOINTS, FIELD) and topic not in self._readable and self._bag.skipped[key] >= GIVE_UP_AFTER:
                cause = f"it has no field {error}" if isinstance(error, KeyError) else error
                raise InputError(f"{self._bag.path}: cannot read {self._bag.names[topic]}: {cause}") from error
            return []
        self._readable.add(topic)
        return [signal]

    def _read_frame(self, message: Any) -> ArrayFrame:
        frame = readers.read_frame(message)
        if len(frame.field) != self._rig.array.count:
            raise ValueError(f"it has {len(frame.field)} sensors, and the rig's array has {self._rig.array.count}")
        return frame


def _read_arm(message: Any) -> ArmState:
    state = readers.read_arm(message)
    if not np.isfinite(state.angles @ state.speeds):
        raise ValueError("its joint values are not finite")
    return state
