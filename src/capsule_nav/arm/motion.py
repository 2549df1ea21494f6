"""How the arm follows joint-speed commands. The twin moves by this, and the controller predicts with it."""

import numpy as np

from capsule_nav.arm.kinematics import ArmModel
from capsule_nav.jit import kernel
from capsule_nav.vectors import Array, clamp

# Enough for the longest latency and jitter at the highest command rate that the settings allow.
QUEUE_LENGTH = 20
QUEUE_SHAPE = (QUEUE_LENGTH, 7)
LONG_AGO = -1e9


def empty_queue() -> Array:
    """Commands in the order sent, newest first: when each takes effect, then its six joint speeds."""
    queue = np.zeros(QUEUE_SHAPE)
    queue[:, 0] = LONG_AGO
    return queue


@kernel
def enqueue(queue: Array, now: float, due: float, speeds: Array) -> None:
    """Add a command, and forget those that were superseded before `now`. Commands never overtake each other."""
    for index in range(min(_in_force(queue, now) + 1, QUEUE_LENGTH - 1), 0, -1):
        for column in range(7):
            queue[index, column] = queue[index - 1, column]
    queue[0, 0] = max(due, queue[1, 0])
    for joint in range(6):
        queue[0, 1 + joint] = speeds[joint]


@kernel
def _in_force(queue: Array, time: float) -> int:
    index = 0
    while index < QUEUE_LENGTH - 1 and queue[index, 0] > time + 1e-9:
        index += 1
    return index


@kernel
def follow(arm: ArmModel, queue: Array, start: float, end: float, angles: Array, speeds: Array) -> None:
    """Advance `angles` and `speeds` from `start` to `end`."""
    index = _in_force(queue, start)
    while index > 0 and queue[index - 1, 0] < end - 1e-9:
        _ramp(arm, queue, index, queue[index - 1, 0] - start, angles, speeds)
        index -= 1
        start = queue[index, 0]
    _ramp(arm, queue, index, end - start, angles, speeds)


@kernel
def _ramp(arm: ArmModel, queue: Array, index: int, duration: float, angles: Array, speeds: Array) -> None:
    """As a UR's speedJ: the joint with most to change uses the full acceleration, and all arrive together."""
    leading = 1e-12
    for joint in range(6):
        leading = max(leading, abs(clamp(queue[index, 1 + joint], -arm.joint_speed, arm.joint_speed) - speeds[joint]))
    ramp = min(leading / arm.joint_acceleration, duration)
    share = ramp * arm.joint_acceleration / leading
    for joint in range(6):
        change = share * (clamp(queue[index, 1 + joint], -arm.joint_speed, arm.joint_speed) - speeds[joint])
        speeds[joint] += change
        angles[joint] += speeds[joint] * duration - 0.5 * change * ramp
        if abs(angles[joint]) > arm.joint_range:
            angles[joint], speeds[joint] = clamp(angles[joint], -arm.joint_range, arm.joint_range), 0.0
