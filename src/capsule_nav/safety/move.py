"""Following a path in joint space."""

import itertools
import math

import numpy as np

from capsule_nav.arm.kinematics import arm_model, epm_twist, forward
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArmState, JointCommand
from capsule_nav.vectors import Array

SPEED_SHARE = 0.9  # of the transit speeds; the rest is for catching up
RAMP_TIME = 0.4
GAIN = 3.0  # 1/s
ARRIVED = 0.01  # rad
STILL = 0.005  # rad/s


class Move:
    """Its clock starts with the first update."""

    def __init__(self, rig: Rig, rows: Array) -> None:
        """`rows` holds the joint angles for each period."""
        self._rows, self._period, self._latency = rows, rig.loop.period, rig.loop.latency
        self._began: float | None = None
        self.duration = (len(rows) - 1) * self._period
        self.done = len(rows) == 1

    @classmethod
    def through(cls, rig: Rig, corners: list[Array]) -> "Move":
        """In straight lines at the transit speeds, with a stop at each corner."""
        arm, safety, rows = arm_model(rig), rig.safety, [corners[0][None]]
        ramp = np.ones(math.ceil(RAMP_TIME / rig.loop.period))
        for start, end in itertools.pairwise(corners):
            swing = max(math.hypot(*epm_twist(forward(arm, at), end - start)[0]) for at in np.linspace(start, end, 40))
            seconds = max(np.abs(end - start).max() / safety.transit_speed, swing / safety.transit_epm_speed)
            pace = np.convolve(np.ones(math.floor(seconds / SPEED_SHARE / rig.loop.period) + 1), ramp)
            rows.append(start + np.outer(pace.cumsum() / pace.sum(), end - start))
        return cls(rig, np.vstack(rows))

    def update(self, arm: ArmState) -> JointCommand:
        self._began = arm.time if self._began is None else self._began
        time = arm.time - self._began
        behind = self._at(time - self._latency) - arm.angles
        if time > self.duration + self._latency and np.abs(behind).max() < ARRIVED:
            self.done = self.done or bool(np.abs(arm.speeds).max() < STILL)
            return JointCommand(arm.time, np.zeros(6))
        if self.done:
            return JointCommand(arm.time, np.zeros(6))
        return JointCommand(arm.time, (self._at(time + self._period) - self._at(time)) / self._period + GAIN * behind)

    def _at(self, time: float) -> Array:
        last = len(self._rows) - 1
        share, index = math.modf(min(max(time / self._period, 0.0), last))
        return (1 - share) * self._rows[int(index)] + share * self._rows[min(int(index) + 1, last)]
