"""Between joint angles and a UR controller's TCP pose: a position and a rotation vector, in its `base` frame.

Our TCP is the EPM's centre, with the axes of `tool0`, which is the last DH frame.
"""

import cv2
import numpy as np

from capsule_nav.arm.kinematics import ArmModel, forward, joint_speeds_for, manipulability
from capsule_nav.jit import kernel
from capsule_nav.vectors import Array, add, cross, load, scale, store, sub

NEARLY_SINGULAR = 0.002  # manipulability


def tool_pose(arm: ArmModel, angles: Array) -> Array:
    frame = _frame(arm, angles)
    return np.concatenate([frame[3], cv2.Rodrigues(frame[:3].T)[0].ravel()])


def pose_gap(arm: ArmModel, angles: Array, pose: Array) -> tuple[float, float]:
    """The distance and the angle between our kinematics and a reported pose."""
    frame = _frame(arm, angles)
    turn = cv2.Rodrigues(frame[:3] @ cv2.Rodrigues(pose[3:])[0])[0]
    return float(np.linalg.norm(pose[:3] - frame[3])), float(np.linalg.norm(turn))


def matched_angles(arm: ArmModel, angles: Array, pose: Array) -> Array:
    """The nearby angles at which nominal kinematics give the controller's pose, which has its factory calibration."""
    return angles + _newton_step(arm, angles, pose, cv2.Rodrigues(-pose[3:])[0])


@kernel
def _frame(arm: ArmModel, angles: Array) -> Array:
    """Rows: the tool's three axes, then its origin."""
    pose, frame = forward(arm, angles), np.empty((4, 3))
    for index, vector in enumerate((pose.x, pose.y, pose.z, pose.epm)):
        store(frame[index], 0, vector)
    return frame


@kernel
def _newton_step(arm: ArmModel, angles: Array, position: Array, axes: Array) -> Array:
    pose, step = forward(arm, angles), np.zeros(6)
    turn = add(add(cross(pose.x, load(axes[0], 0)), cross(pose.y, load(axes[1], 0))), cross(pose.z, load(axes[2], 0)))
    if manipulability(pose) > NEARLY_SINGULAR:
        joint_speeds_for(pose, sub(load(position, 0), pose.epm), scale(turn, 0.5), step)
    return step
