"""From a twist of the EPM to joint speeds: the nearest twist that keeps the arm's limits.

The constraints are linear and may conflict, so they guarantee nothing. The safety supervisor does that.
"""

import math
from typing import NamedTuple

import numpy as np

from capsule_nav.arm.kinematics import (
    ArmModel,
    ArmPose,
    arm_model,
    epm_twist,
    forward,
    joint_speeds_for,
    lowest_wrist,
    manipulability,
    point_velocity,
)
from capsule_nav.arm.motion import empty_queue, enqueue, follow
from capsule_nav.jit import kernel
from capsule_nav.magnetics.flight import flight_model, release_distance
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArmState, EpmTwist, JointCommand, Registration
from capsule_nav.vectors import ZERO, Array, Vec, as_vec, clamp, clipped, dot, scale, unit

# Metres of EPM travel that are as bad as a radian of error in its moment's direction, and of roll about it.
TURN_COST, SPARE_COST = 0.15, 0.02
HEIGHT_MARGIN = 0.0025  # for the mount's error
SPEED_SHARE = 0.9
BRAKING = 1.5  # m/s², well within what the joints can do at any pose
APPROACH_RATE = 15.0  # 1/s
SWEEPS = 150
RETREAT_SPEED, RETREAT_GAIN = 0.6, 6.0  # m/s, 1/s


class ServoModel(NamedTuple):
    arm: ArmModel
    period: float
    max_speed: float
    lowest_epm: float
    lowest_wrist: float

    def over(self, rig: Rig, stomach_top: float) -> "ServoModel":
        top = stomach_top + HEIGHT_MARGIN
        return self._replace(lowest_epm=top + rig.epm.clearance, lowest_wrist=top + rig.epm.wrist_clearance)


def servo_model(rig: Rig, stomach_top: float) -> ServoModel:
    return ServoModel(arm_model(rig), rig.loop.period, SPEED_SHARE * rig.epm.max_speed, 0.0, 0.0).over(rig, stomach_top)


def retreat_clearance(rig: Rig) -> float:
    """How far over the stomach a retreat ends: where the capsule must sink."""
    return max(release_distance(flight_model(rig)), 2 * rig.epm.clearance)


def retreat_speed(room: float) -> float:
    """Upwards, with this far left to go."""
    return min(max(RETREAT_GAIN * room, 0.0), RETREAT_SPEED)


class Servo:
    def __init__(self, rig: Rig, stomach_top: float) -> None:
        self._rig, self._model = rig, servo_model(rig, stomach_top)
        self._top, self._latency, self._queue = stomach_top, rig.loop.latency, empty_queue()

    def register(self, registration: Registration) -> None:
        """If the keep-out rises around the arm, the next commands lead out of it."""
        if registration.top != self._top:
            self._top, self._model = registration.top, self._model.over(self._rig, float(registration.top))

    def update(self, twist: EpmTwist, arm: ArmState) -> JointCommand:
        angles, speeds, command = arm.angles.copy(), arm.speeds.copy(), np.zeros(6)
        acts_at = twist.time + self._latency
        follow(self._model.arm, self._queue, arm.time, acts_at, angles, speeds)
        solve(self._model, angles, speeds, as_vec(twist.linear), as_vec(twist.angular), command)
        enqueue(self._queue, arm.time, acts_at, command)
        return JointCommand(twist.time, command)


@kernel
def solve(model: ServoModel, angles: Array, speeds: Array, linear: Vec, angular: Vec, command: Array) -> None:
    """Write the joint speeds to `command`, for an arm that will be at `angles` and `speeds` when they act."""
    solve_at(model, forward(model.arm, angles), angles, speeds, linear, angular, command)


@kernel
def solve_at(
    model: ServoModel, pose: ArmPose, angles: Array, speeds: Array, linear: Vec, angular: Vec, command: Array
) -> None:
    """As `solve`, where the pose is already known."""
    if not math.isfinite(dot(linear, linear) + dot(angular, angular)):
        linear, angular = ZERO, ZERO
    linear, angular = clipped(linear, model.max_speed), clipped(angular, 2.0 * model.arm.joint_speed)
    joint_speeds_for(pose, linear, angular, command)
    wrist_room = lowest_wrist(pose) - model.lowest_wrist
    free = wrist_room > 0.05 and manipulability(pose) > 1.3 * model.arm.min_manipulability
    free = free and -linear[2] <= _descent(model, pose.epm[2] - model.lowest_epm, speeds)
    for joint in range(6):
        low, high = _speed_bounds(model, angles[joint], speeds[joint])
        free = free and low <= command[joint] <= high
    if not free:
        _project(model, pose, angles, speeds, command)


@kernel
def _approach(room: float, braking: float) -> float:
    """The fastest approach to a limit from which it can still be kept."""
    return min(APPROACH_RATE * room, math.sqrt(2.0 * braking * abs(room)))


@kernel
def _descent(model: ServoModel, room: float, speeds: Array) -> float:
    """As `_approach`, to a height. All joints stop together, so a spinning wrist draws the stop out."""
    fastest = 0.0
    for joint in range(6):
        fastest = max(fastest, abs(speeds[joint]))
    stopping = 1.5 * model.period + 0.5 * fastest / model.arm.joint_acceleration
    return min(_approach(room, BRAKING), max(room, 0.0) / stopping)


@kernel
def _speed_bounds(model: ServoModel, angle: float, speed: float) -> tuple[float, float]:
    arm = model.arm
    change, braking = arm.joint_acceleration * model.period, 0.4 * arm.joint_acceleration
    low = max(-0.999 * arm.joint_speed, -_approach(arm.joint_range - 0.01 + angle, braking))
    high = min(0.999 * arm.joint_speed, _approach(arm.joint_range - 0.01 - angle, braking))
    return clamp(low, speed - change, speed + change), clamp(high, speed - change, speed + change)


@kernel
def _constraints(model: ServoModel, pose: ArmPose, angles: Array, speeds: Array) -> tuple[Array, Array]:
    """Every limit as rows · joint speeds ≤ bounds, the joints' own last."""
    rows, bounds = np.zeros((19, 6)), np.empty(19)
    points = (pose.origins[3], pose.origins[4], pose.origins[5], pose.flange, pose.epm)
    for index, point in enumerate(points):
        bounds[index] = _descent(model, point[2] - (model.lowest_epm if index == 4 else model.lowest_wrist), speeds)
        for joint in range(min(3 + index, 6)):
            rows[index, joint] = -point_velocity(pose, joint, point)[2]
    index_now, nudged, travel = manipulability(pose), angles.copy(), epm_twist(pose, speeds)[0]
    bounds[5] = _approach(index_now - 1.03 * model.arm.min_manipulability, 0.15)
    bounds[6] = model.max_speed
    for joint in range(6):
        nudged[joint] += 1e-5
        rows[5, joint] = (index_now - manipulability(forward(model.arm, nudged))) / 1e-5
        nudged[joint] = angles[joint]
        rows[6, joint] = dot(point_velocity(pose, joint, pose.epm), unit(travel))
        low, high = _speed_bounds(model, angles[joint], speeds[joint])
        rows[7 + 2 * joint, joint], bounds[7 + 2 * joint] = 1.0, high
        rows[8 + 2 * joint, joint], bounds[8 + 2 * joint] = -1.0, -low
    return rows, bounds


@kernel
def _project(model: ServoModel, pose: ArmPose, angles: Array, speeds: Array, command: Array) -> None:
    """Move `command` into the limits by the least weighted change of twist, with Hildreth's method."""
    rows, bounds = _constraints(model, pose, angles, speeds)
    per_cost = np.empty((6, 6))  # joint speeds for one unit of cost in each direction of twist
    for index, (axis, cost) in enumerate(((pose.moment, SPARE_COST), (pose.y, TURN_COST), (pose.z, TURN_COST))):
        joint_speeds_for(pose, axis, ZERO, per_cost[index])
        joint_speeds_for(pose, ZERO, scale(axis, 1.0 / cost), per_cost[3 + index])
    moves = rows @ per_cost.T @ per_cost
    stiffness = (moves * rows).sum(axis=1) + 1e-12
    forces = np.zeros(len(rows))
    for _ in range(SWEEPS):
        worst = 0.0
        for index in range(len(rows)):
            excess = -bounds[index]
            for joint in range(6):
                excess += rows[index, joint] * command[joint]
            change = max(1.6 * excess / stiffness[index], -forces[index])
            forces[index] += change
            worst = max(worst, abs(change) * stiffness[index])
            for joint in range(6):
                command[joint] -= change * moves[index, joint]
        if worst < 1e-4:
            break
    for joint in range(6):
        command[joint] = clamp(command[joint], -bounds[8 + 2 * joint], bounds[7 + 2 * joint])
