"""Kinematics of a UR arm with the EPM on its flange, in the DH `base` frame."""

import math
from typing import NamedTuple

import numpy as np

from capsule_nav.jit import kernel
from capsule_nav.magnetics.calibration import load_calibration
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import (
    UP,
    ZERO,
    Array,
    Vec,
    add,
    add_scaled,
    as_vec,
    cross,
    dot,
    mix,
    normalized,
    scale,
    sub,
    unit,
)

JOINT_NAMES = (
    "shoulder_pan_joint",
    "shoulder_lift_joint",
    "elbow_joint",
    "wrist_1_joint",
    "wrist_2_joint",
    "wrist_3_joint",
)


class ArmModel(NamedTuple):
    d1: float
    a2: float
    a3: float
    d4: float
    d5: float
    d6: float
    mount: Vec  # the EPM's centre, in the flange's frame
    moment_axis: Vec  # likewise; nearly x
    joint_range: float
    joint_speed: float
    joint_acceleration: float
    min_manipulability: float


def arm_model(rig: Rig) -> ArmModel:
    known = load_calibration(rig)
    mount, moment_axis = as_vec(known.epm_position), as_vec(normalized(known.epm_moment))
    return ArmModel(mount=mount, moment_axis=moment_axis, **rig.arm.model_dump())


class ArmPose(NamedTuple):
    """A point on each joint's axis and its direction, the EPM, and the flange with its axes."""

    origins: tuple[Vec, Vec, Vec, Vec, Vec, Vec]
    axes: tuple[Vec, Vec, Vec, Vec, Vec, Vec]
    epm: Vec
    moment: Vec  # unit
    flange: Vec
    x: Vec
    y: Vec
    z: Vec


@kernel
def forward(arm: ArmModel, angles: Array) -> ArmPose:
    outward = (math.cos(angles[0]), math.sin(angles[0]), 0.0)
    hinge = (outward[1], -outward[0], 0.0)
    upper, lower, hand = angles[1], angles[1] + angles[2], angles[1] + angles[2] + angles[3]
    shoulder = (0.0, 0.0, arm.d1)
    elbow = add_scaled(shoulder, mix(outward, math.cos(upper), UP, math.sin(upper)), arm.a2)
    wrist_1 = add_scaled(elbow, mix(outward, math.cos(lower), UP, math.sin(lower)), arm.a3)
    wrist_2 = add_scaled(wrist_1, hinge, arm.d4)
    x4 = mix(outward, math.cos(hand), UP, math.sin(hand))
    z4 = cross(x4, hinge)
    wrist_3 = add_scaled(wrist_2, z4, arm.d5)
    x5 = mix(x4, math.cos(angles[4]), hinge, math.sin(angles[4]))
    z = cross(z4, x5)
    x = mix(x5, math.cos(angles[5]), z4, -math.sin(angles[5]))
    flange, y = add_scaled(wrist_3, z, arm.d6), cross(z, x)
    return ArmPose(
        (ZERO, shoulder, elbow, wrist_1, wrist_2, wrist_3),
        (UP, hinge, hinge, hinge, z4, z),
        add(flange, add_scaled(mix(x, arm.mount[0], y, arm.mount[1]), z, arm.mount[2])),
        add_scaled(mix(x, arm.moment_axis[0], y, arm.moment_axis[1]), z, arm.moment_axis[2]),
        flange,
        x,
        y,
        z,
    )


@kernel
def in_base(pose: ArmPose, flange_vector: Vec) -> Vec:
    """A direction given in the flange's axes, in the base's."""
    return add_scaled(mix(pose.x, flange_vector[0], pose.y, flange_vector[1]), pose.z, flange_vector[2])


@kernel
def point_velocity(pose: ArmPose, joint: int, point: Vec) -> Vec:
    """Velocity of a point beyond a joint, per unit of that joint's speed."""
    return cross(pose.axes[joint], sub(point, pose.origins[joint]))


@kernel
def epm_twist(pose: ArmPose, speeds: Array) -> tuple[Vec, Vec]:
    """Linear velocity of the EPM's centre, and its angular velocity."""
    linear, angular = ZERO, ZERO
    for joint in range(6):
        linear = add_scaled(linear, point_velocity(pose, joint, pose.epm), speeds[joint])
        angular = add_scaled(angular, pose.axes[joint], speeds[joint])
    return linear, angular


@kernel
def joint_speeds_for(pose: ArmPose, linear: Vec, angular: Vec, speeds: Array) -> None:
    """The inverse of `epm_twist`, written to `speeds`. The three parallel joints let it be solved in closed form."""
    hinge, centre = pose.axes[1], pose.origins[5]
    wanted = add_scaled(linear, cross(angular, sub(centre, pose.epm)), 1.0)
    pan = point_velocity(pose, 0, centre)
    speeds[0] = dot(wanted, hinge) / dot(pan, hinge)
    turn = add_scaled(angular, UP, -speeds[0])
    normal = cross(hinge, pose.axes[4])
    speeds[4] = dot(turn, pose.axes[4])
    speeds[5] = dot(turn, normal) / dot(pose.z, normal)
    hand = dot(turn, hinge) - speeds[5] * dot(pose.z, hinge)
    rest = add_scaled(add_scaled(wanted, pan, -speeds[0]), point_velocity(pose, 3, centre), -hand)
    upper_arm, forearm = sub(pose.origins[2], pose.origins[1]), sub(pose.origins[3], pose.origins[2])
    area = dot(cross(hinge, upper_arm), forearm)
    speeds[1] = dot(rest, forearm) / area
    lower = -dot(rest, upper_arm) / area
    speeds[2], speeds[3] = lower - speeds[1], hand - lower


@kernel
def manipulability(pose: ArmPose) -> float:
    """|det J|: the product of the distances from the shoulder, elbow and wrist singularities."""
    hinge = pose.axes[1]
    upper_arm, forearm = sub(pose.origins[2], pose.origins[1]), sub(pose.origins[3], pose.origins[2])
    shoulder = dot(cross(UP, pose.origins[5]), hinge)
    elbow = dot(cross(upper_arm, forearm), hinge)
    wrist = dot(cross(hinge, pose.axes[4]), pose.z)
    return abs(shoulder * elbow * wrist)


@kernel
def upright_flange_axis(moment: Vec) -> Vec:
    """Of the flange axes that lie across this moment direction, the one nearest straight down."""
    return unit(mix(moment, moment[2], UP, -1.0))


@kernel
def inverse(arm: ArmModel, epm: Vec, moment: Vec) -> Array:
    """Joint angles that put the EPM here, elbow up and flange down, with wrist 3 within ±π. NaN if out of reach.

    It takes the EPM to sit squarely on the flange's axis.
    """
    z = upright_flange_axis(moment)
    centre = add_scaled(epm, z, -(arm.mount[2] + arm.d6))
    pan = math.atan2(-centre[1], -centre[0]) - np.arcsin(arm.d4 / math.hypot(centre[0], centre[1]))
    outward, hinge = (math.cos(pan), math.sin(pan), 0.0), (math.sin(pan), -math.cos(pan), 0.0)
    wrist_2 = -np.arccos(dot(z, hinge))
    x4 = scale(add_scaled(z, hinge, -dot(z, hinge)), -1.0 / math.sin(wrist_2))
    z4 = cross(x4, hinge)
    wrist_3 = math.atan2(-dot(moment, z4), dot(moment, cross(z, z4)))
    wrist_1 = add_scaled(centre, z4, -arm.d5)
    reach, height = dot(wrist_1, outward), wrist_1[2] - arm.d1
    elbow = np.arccos((reach**2 + height**2 - arm.a2**2 - arm.a3**2) / (2.0 * arm.a2 * arm.a3))
    lift = math.atan2(-height, -reach) - math.atan2(-arm.a3 * math.sin(elbow), -arm.a2 - arm.a3 * math.cos(elbow))
    hand = math.atan2(-dot(x4, outward), x4[2]) + 0.5 * math.pi
    hand -= 2.0 * math.pi * round((hand + 0.5 * math.pi) / (2.0 * math.pi))
    return np.array([pan, lift, elbow, hand - lift - elbow, wrist_2, wrist_3])


@kernel
def lowest_wrist(pose: ArmPose) -> float:
    """The height of the lowest of the three wrist joints and the flange."""
    return min(pose.origins[3][2], pose.origins[4][2], pose.origins[5][2], pose.flange[2])
