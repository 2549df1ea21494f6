"""What the EPM adds to each channel at the moment its sensor sampled, and how that changes with the rig's errors."""

import math

import numpy as np

from capsule_nav.arm.kinematics import ArmModel, epm_twist, forward, in_base
from capsule_nav.jit import kernel
from capsule_nav.magnetics.dipole import MU0_OVER_4PI, dipole_field, dipole_force
from capsule_nav.vectors import Array, Vec, add, add_scaled, cross, dot, load, mix, row, scale, sub

# The EPM's parameters: its centre and its moment in the flange's frame, and the array's clock offset.
MOUNT, MOMENT, CLOCK, EPM_PARAMETERS = 0, 3, 6, 7


@kernel
def epm_readings(
    arm: ArmModel,
    edge: float,
    joints: Array,
    epm: Array,
    times: Array,
    positions: Array,
    axes: Array,
    readings: Array,
    slopes: Array,
) -> None:
    """Fills `readings` (channels) and their `slopes` (EPM_PARAMETERS, channels).

    `joints` has rows of time, six angles and six speeds. `times` are the sensors' sample times on the array's clock.
    """
    angles, speeds = np.empty(6), np.empty(6)
    for sensor in range(len(positions)):
        _joints_at(joints, times[sensor] - epm[CLOCK], angles, speeds)
        pose = forward(arm, angles)
        centre, moment = add(pose.flange, in_base(pose, load(epm, MOUNT))), in_base(pose, load(epm, MOMENT))
        linear, angular = epm_twist(pose, speeds)
        linear = add(linear, cross(angular, sub(centre, pose.epm)))
        offset = sub(row(positions, sensor), centre)
        corners = _corner_field((dot(offset, pose.x), dot(offset, pose.y), dot(offset, pose.z)), epm[MOMENT], edge)
        field = add(dipole_field(offset, moment), in_base(pose, corners))
        for channel in range(3 * sensor, 3 * sensor + 3):
            axis = row(axes, channel)
            by_offset, by_moment = dipole_force(offset, moment, axis), dipole_field(offset, axis)
            readings[channel] = dot(axis, field)
            for index, direction in enumerate((pose.x, pose.y, pose.z)):
                slopes[MOUNT + index, channel] = -dot(by_offset, direction)
                slopes[MOMENT + index, channel] = dot(by_moment, direction)
            slopes[CLOCK, channel] = dot(by_offset, linear) - dot(by_moment, cross(angular, moment))


@kernel
def _corner_field(offset: Vec, moment: float, edge: float) -> Vec:
    """The first multipole term by which a cube magnetised along x differs from a dipole: about 1 µT at full scale."""
    inverse_square = 1.0 / dot(offset, offset)
    u = scale(offset, math.sqrt(inverse_square))
    cubes = (u[0] ** 3, u[1] ** 3, u[2] ** 3)
    quartic = dot(u, cubes)
    shape = mix(u, (99.0 * quartic - 21.0) * u[0] - 36.0 * cubes[0], cubes, -36.0 * u[0])
    shape = add_scaled(shape, (1.0, 0.0, 0.0), 12.0 * u[0] * u[0] - 9.0 * quartic + 3.0)
    return scale(shape, -7.0 / 192.0 * MU0_OVER_4PI * moment * edge**4 * inverse_square**3 * math.sqrt(inverse_square))


@kernel
def _joints_at(joints: Array, time: float, angles: Array, speeds: Array) -> None:
    """A cubic Hermite curve between readings, and constant speed beyond them."""
    after = int(np.searchsorted(joints[:, 0], time))
    if after == 0 or after == len(joints):
        nearest = max(after - 1, 0)
        for joint in range(6):
            speeds[joint] = joints[nearest, 7 + joint]
            angles[joint] = joints[nearest, 1 + joint] + speeds[joint] * (time - joints[nearest, 0])
        return
    span = joints[after, 0] - joints[after - 1, 0]
    share = (time - joints[after - 1, 0]) / span
    for joint in range(6):
        start, first, last = joints[after - 1, 1 + joint], joints[after - 1, 7 + joint], joints[after, 7 + joint]
        mean = (joints[after, 1 + joint] - start) / span
        square, cube = 3.0 * mean - 2.0 * first - last, first + last - 2.0 * mean
        angles[joint] = start + span * share * (first + share * (square + share * cube))
        speeds[joint] = first + share * (2.0 * square + 3.0 * share * cube)
