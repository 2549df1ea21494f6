"""Following a path in joint space."""

import itertools
import math

import numpy as np

from capsule_nav.arm.kinematics import arm_model, forward
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArmState, JointCommand
from capsule_nav.vectors import Array

SPEED_SHARE = 0.9  # of the transit speeds; the rest is for catching up
RAMP_TIME = 0.4
LEG_SAMPLES = 100
GAIN = 3.0  # 1/s
ARRIVED = 0.01  # rad
STILL = 0.005  # rad/s


def paced(rig: Rig, path: Array) -> Array:
    """Joint angles for each period that follow a finely sampled path at the transit speeds, from rest to rest."""
    arm, safety, period = arm_model(rig), rig.safety, rig.loop.period
    travel = np.linalg.norm(np.diff([forward(arm, angles).epm for angles in path], axis=0), axis=1)
    turn = np.abs(np.diff(path, axis=0)).max(axis=1)
    seconds = np.maximum(turn / safety.transit_speed, travel / safety.transit_epm_speed) / SPEED_SHARE
    reached, ramp = np.concatenate([[0.0], seconds.cumsum()]), math.ceil(RAMP_TIME / period)
    times = period * np.arange(-ramp, reached[-1] / period + ramp)
    rows = np.column_stack([np.interp(times, reached, joint) for joint in path.T])
    return np.lib.stride_tricks.sliding_window_view(rows, ramp, axis=0).mean(axis=2)


class Move:
    """Its clock starts with the first update."""

    def __init__(self, rig: Rig, rows: Array) -> None:
        """`rows` holds the joint angles for each period."""
        self._rows, self._period, self._latency = rows, rig.loop.period, rig.loop.latency
        self._began: float | None = None
        self.duration = (len(rows) - 1) * self._period
        self.end, self.done = rows[-1], len(rows) == 1

    @classmethod
    def through(cls, rig: Rig, corners: list[Array]) -> "Move":
        """In straight lines, with a stop at each corner."""
        legs = (paced(rig, np.linspace(start, end, LEG_SAMPLES)) for start, end in itertools.pairwise(corners))
        return cls(rig, np.vstack([corners[0], *legs]))

    def update(self, arm: ArmState) -> JointCommand:
        self._began = arm.time if self._began is None else self._began
        time = arm.time - self._began
        behind = self._at(time - self._latency) - arm.angles
        if self.done or (time > self.duration + self._latency and np.abs(behind).max() < ARRIVED):
            self.done = self.done or bool(np.abs(arm.speeds).max() < STILL)
            return JointCommand(arm.time, np.zeros(6))
        return JointCommand(arm.time, (self._at(time + self._period) - self._at(time)) / self._period + GAIN * behind)

    def _at(self, time: float) -> Array:
        last = len(self._rows) - 1
        share, index = math.modf(min(max(time / self._period, 0.0), last))
        return (1 - share) * self._rows[int(index)] + share * self._rows[min(int(index) + 1, last)]
