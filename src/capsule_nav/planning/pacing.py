"""From a path to a reference that the arm can follow with room left for feedback.

The EPM's offset from the capsule sets the capsule's acceleration, so the joints' accelerations go with the fourth
derivative of the path. The path is therefore smoothed, and slowed wherever the joints would be overtaxed.
"""

import math

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from capsule_nav.arm.kinematics import ArmModel, arm_model, inverse
from capsule_nav.jit import kernel
from capsule_nav.magnetics.flight import FlightModel, flight_model, force_for
from capsule_nav.magnetics.inversion import moment_direction, offset_for_force
from capsule_nav.planning.path import TIED, Path, load_shares
from capsule_nav.planning.scene import Scene
from capsule_nav.reference import STEP, setpoint_at
from capsule_nav.vectors import Array, sub

SMOOTHING = 0.06  # s
PACE_SMOOTHING = 0.2  # s
JOINT_SPEED_SHARE, JOINT_ACCELERATION_SHARE = 0.9, 0.6
ROUNDS = 6


def reference_rows(scene: Scene, path: Path) -> Array:
    """Rows of a Reference that start and end at rest."""
    # Smoothing cuts corners by σ²/2 times the acceleration, so they are pushed out by as much beforehand.
    controls = path.controls.copy()
    controls[TIED:-TIED] -= 0.5 * (SMOOTHING / path.span) ** 2 * np.diff(path.controls, 2, axis=0)[TIED - 1 : 1 - TIED]
    controls = scene.within_twist(controls)
    curve, times = Path(controls, path.span).curve, np.linspace(0, path.duration, math.ceil(path.duration / STEP) + 1)
    stretch, rest = np.ones(len(times)), math.ceil(3 * SMOOTHING / STEP)
    for _ in range(ROUNDS):
        clock = np.cumsum([0.0, *(stretch[1:] * times[1])])
        row_times = np.arange(-rest, math.ceil(clock[-1] / STEP) + rest + 1) * STEP
        if path.frame_interval:
            row_times = _ending_on_a_frame(row_times, clock[1:] - times[1:], path.frame_interval)
        places = np.interp(row_times, clock, times)
        poses = gaussian_filter1d(curve(places), SMOOTHING / STEP, axis=0, mode="nearest", truncate=5.0)
        rows = np.pad(poses, ((0, 0), (0, 1)))
        load = np.interp(times, places[rest:-rest], _loads(scene, rows)[rest:-rest])
        if load.max() < 1.02:
            break
        width = PACE_SMOOTHING / STEP
        stretch *= gaussian_filter1d(maximum_filter1d(np.maximum(load, 1.0), round(2.5 * width)), width)
    return rows


def _ending_on_a_frame(row_times: Array, delays: Array, interval: float) -> Array:
    """Lengthened to end a whole number of intervals after the path's views, or as near as their delays allow."""
    delay = np.angle(np.exp(1j * math.tau * delays / interval).sum()) / math.tau * interval
    end = row_times[-1] + (delay - row_times[-1]) % interval
    return np.arange(end, row_times[0] - STEP, -STEP)[::-1]


def _loads(scene: Scene, rows: Array) -> Array:
    """By about what factor time has to stretch at each row."""
    arm = scene.rig.arm
    angles = np.unwrap(joint_angles(arm_model(scene.rig), flight_model(scene.rig), rows), axis=0)
    speeds = np.gradient(angles, STEP, axis=0)
    speed = np.abs(speeds).max(1) / (JOINT_SPEED_SHARE * arm.joint_speed)
    acceleration = np.abs(np.gradient(speeds, STEP, axis=0)).max(1) / (
        JOINT_ACCELERATION_SHARE * arm.joint_acceleration
    )
    capsule = load_shares(scene.limits, rows, np.gradient(rows, STEP, axis=0))
    return np.fmax(np.fmax(speed, np.cbrt(acceleration)), capsule)


@kernel
def joint_angles(arm: ArmModel, model: FlightModel, rows: Array) -> Array:
    """The arm's pose at each row, were the capsule to follow exactly."""
    angles = np.empty((len(rows), 6))
    for index in range(len(rows)):
        goal = setpoint_at(rows, index * STEP)
        offset = offset_for_force(force_for(model, goal.velocity, goal.acceleration), goal.heading, model.coupling)
        angles[index] = inverse(arm, sub(goal.position, offset), moment_direction(offset, goal.heading))
    return angles
