"""From a joystick's axes and buttons to the motion that the operator wants of the capsule."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from capsule_nav.settings.rig import Profile, Rig
from capsule_nav.vectors import Array


class Steering(NamedTuple):
    velocity: Array  # in the base frame
    yaw_rate: float  # to the left
    pitch_rate: float  # upwards


class Joystick:
    """The dead-man button counts only after it has been seen released, so a stuck or reconnected pad moves nothing."""

    def __init__(self, rig: Rig, profile: Profile) -> None:
        self._layout, self._profile = rig.joystick, profile
        self._heard_at, self._seen_released = -math.inf, False
        self._sticks: dict[str, float] | None = None

    def update(self, time: float, axes: Sequence[float], buttons: Sequence[int]) -> None:
        """Call for each Joy message, with the time of its arrival. One that does not fit the layout is a release."""
        layout, indices = self._layout, self._layout.axes.model_dump()
        fits = layout.dead_man < len(buttons) and all(i < len(axes) and abs(axes[i]) <= 1 for i in indices.values())
        if not (fits and self._is_fresh(time)):
            self._seen_released = False
        self._heard_at, self._sticks = time, None
        if fits and not buttons[layout.dead_man]:
            self._seen_released = True
        elif self._seen_released:
            self._sticks = {name: self._travel(name, float(axes[index])) for name, index in indices.items()}

    def steering(self, heading: Array, now: float) -> Steering | None:
        """None unless the dead-man button is held. Forward is where the camera looks, left is level, and up is up."""
        sticks, profile = self._sticks, self._profile
        if sticks is None or not self._is_fresh(now):
            return None
        yaw = math.atan2(heading[1], heading[0])
        left, up = np.array([-math.sin(yaw), math.cos(yaw), 0.0]), np.array([0.0, 0.0, 1.0])
        travel = sticks["forward"] * heading + sticks["left"] * left + sticks["up"] * up
        turn = profile.turn_rate / max(math.hypot(sticks["yaw"], sticks["pitch"]), 1.0)
        return Steering(
            profile.speed * travel / max(math.hypot(*travel), 1.0), turn * sticks["yaw"], turn * sticks["pitch"]
        )

    def _is_fresh(self, now: float) -> bool:
        return abs(now - self._heard_at) <= self._layout.timeout

    def _travel(self, name: str, value: float) -> float:
        band, sign = self._layout.dead_band, -1 if name in self._layout.inverted else 1
        return sign * math.copysign(max(abs(value) - band, 0.0) / (1 - band), value)
