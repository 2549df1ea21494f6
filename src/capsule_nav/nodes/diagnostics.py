"""A node's line on /diagnostics."""

import math
from typing import Any

from capsule_nav.bags.topics import DIAGNOSTICS
from capsule_nav.nodes import messages
from capsule_nav.nodes.port import Port

INTERVAL = 1.0


class Diagnostics:
    def __init__(self, port: Port) -> None:
        self._port, self._text, self._said_at = port, "", -math.inf

    def say(self, now: float, level: bytes, text: str, **values: Any) -> None:
        """Goes out when the text changes, and otherwise once a second."""
        if text != self._text or now >= self._said_at + INTERVAL:
            self._text, self._said_at = text, now
            name = f"capsule_nav: {self._port.name}"
            self._port.publish(DIAGNOSTICS, messages.diagnostics(now, name, text, level, values))
