"""From an array frame's arrival to the sending of the first command that answers it."""

from collections import Counter, deque
from typing import Any

import numpy as np

from capsule_nav.bags import topics
from capsule_nav.bags.readers import nanoseconds
from capsule_nav.nodes.port import Port

TOPICS = (topics.ARRIVAL, topics.CYCLE, topics.SENT)
ROUNDING = 1000  # ns
RESOLUTION = 10_000  # ns, of the delays that are counted
WAITING = 3000  # messages kept of one topic while another is silent


class Latency:
    """Over every frame that began a cycle of the flight. One that was skipped waits for the next command."""

    def __init__(self, zero: int) -> None:
        self._zero = zero
        self._arrivals = deque[tuple[int, int]](maxlen=WAITING)  # when, and the frame's stamp
        self._cycles = deque[tuple[int, int]](maxlen=WAITING)  # its stamp, and its newest frame's
        self._commands = deque[tuple[int, int]](maxlen=WAITING)  # when it was sent, and the cycle that it answers
        self._first_frame: int | None = None
        self._delays = Counter[int]()

    def take(self, port: Port) -> None:
        for message in port.arrived(topics.SENT):
            sent, age = nanoseconds(message.header.stamp), nanoseconds(message.points[0].time_from_start)
            if age and sent - age >= self._zero:
                self._commands.append((sent, sent - age))
        for topic, pairs in ((topics.ARRIVAL, self._arrivals), (topics.CYCLE, self._cycles)):
            pairs += ((nanoseconds(each.header.stamp), nanoseconds(each.time_ref)) for each in port.arrived(topic))
        # A cycle is announced after it has run, perhaps after its command.
        while self._commands and self._cycles and self._cycles[-1][0] > self._commands[0][1] - ROUNDING:
            self._count(*self._commands.popleft())

    def summary(self) -> dict[str, Any] | None:
        if not self._delays:
            return None
        seconds = np.repeat(list(self._delays), list(self._delays.values())) * RESOLUTION / 1e9
        median, p99, most = np.quantile(seconds, [0.5, 0.99, 1.0]).tolist()
        return {"cycles": len(seconds), "median": median, "p99": p99, "max": most}

    def _count(self, sent: int, answered: int) -> None:
        while len(self._cycles) > 1 and self._cycles[1][0] < answered + ROUNDING:
            self._cycles.popleft()
        newest_frame = self._cycles[0][1]
        self._first_frame = self._first_frame or newest_frame
        while self._arrivals and self._arrivals[0][1] <= newest_frame:
            arrived, frame = self._arrivals.popleft()
            if frame >= self._first_frame:
                self._delays[round((sent - arrived) / RESOLUTION)] += 1
