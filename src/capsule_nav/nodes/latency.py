"""From an array frame's arrival to the sending of the first command that answers it."""

from typing import Any

import numpy as np

from capsule_nav.bags import topics
from capsule_nav.bags.readers import nanoseconds
from capsule_nav.nodes.port import Port

TOPICS = (topics.ARRIVAL, topics.CYCLE, topics.SENT)
ROUNDING = 1000  # ns


class Latency:
    def __init__(self) -> None:
        self._arrivals: list[tuple[int, int]] = []  # when, and the frame's stamp
        self._cycles: list[tuple[int, int]] = []  # its stamp, and its newest frame's
        self._commands: list[tuple[int, int]] = []  # when it was sent, and the cycle that it answers

    def take(self, port: Port) -> None:
        for topic, pairs in ((topics.ARRIVAL, self._arrivals), (topics.CYCLE, self._cycles)):
            pairs += [(nanoseconds(each.header.stamp), nanoseconds(each.time_ref)) for each in port.arrived(topic)]
        for message in port.arrived(topics.SENT):
            sent, age = nanoseconds(message.header.stamp), nanoseconds(message.points[0].time_from_start)
            if age:
                self._commands.append((sent, sent - age))

    def summary(self, zero: int) -> dict[str, Any] | None:
        """Over every frame that began a cycle of the flight. One that was skipped waits for the next command."""
        commands = [command for command in self._commands if command[1] >= zero]
        if not (commands and self._arrivals and self._cycles):
            return None
        (arrived, frames), (cycles, newest), (sent, answered) = (
            np.array(pairs).T for pairs in (self._arrivals, self._cycles, commands)
        )
        covered = newest[np.searchsorted(cycles, answered + ROUNDING) - 1]
        flown = (frames >= covered[0]) & (frames <= covered[-1])
        seconds = (sent[np.searchsorted(covered, frames[flown])] - arrived[flown]) / 1e9
        if not len(seconds):
            return None
        median, p99, most = np.quantile(seconds, [0.5, 0.99, 1.0]).tolist()
        return {"cycles": len(seconds), "median": median, "p99": p99, "max": most}
