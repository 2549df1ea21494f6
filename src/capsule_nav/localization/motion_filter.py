"""A Kalman filter on pose fixes, driven by the magnetic force.

Each axis has a position, a velocity, and an acceleration that the force model misses. The heading turns with the
field. A single dipole hides roll, so roll comes from the capsule hanging with its heavy side down.
"""

import math
from typing import Any

import numpy as np

from capsule_nav.anatomy.wall import Wall
from capsule_nav.arm.kinematics import ArmModel, arm_model, epm_twist, forward
from capsule_nav.jit import kernel
from capsule_nav.localization.force_model import expected_acceleration
from capsule_nav.magnetics.dipole import dipole_field
from capsule_nav.magnetics.flight import FlightModel, flight_model
from capsule_nav.settings.rig import GRAVITY, Rig
from capsule_nav.signals import ArmState, CapsuleState, PoseFix
from capsule_nav.vectors import Array, add, add_scaled, cross, load, row, store, sub, unit

# Spectral densities of what the model leaves out.
FLIGHT_NOISE = 4e-5  # m²/s³
CONTACT_NOISE = 4e-3  # m²/s³
DISTURBANCE_DRIFT = 4e-3  # m²/s⁵
HEADING_NOISE = 1e-2  # rad²/s
FIRST_DISTURBANCE = (0.05, 0.05, 0.8)  # m/s²: a wrong mass or moment shows mostly as a wrong lift
FIX_FLOOR = 0.00015  # m: errors of successive fixes are alike, so a run of them is no better than this each
SURPRISE = 4.0  # standard deviations of innovation that mean an unforeseen knock
HOVER_ROLL, CONTACT_ROLL, ROLL_SETTLING = math.radians(3.0), math.radians(25.0), 2.0  # rad, rad, s

_FILTER = np.dtype(
    [
        ("time", "f8"),
        ("mean", "f8", (3, 3)),  # position, velocity, disturbance; by axis
        ("covariance", "f8", (3, 3, 3)),  # by axis
        ("acceleration", "f8", 3),
        ("heading", "f8", 3),
        ("heading_variance", "f8"),
        ("field", "f8", 3),
        ("roll_swing", "f8"),
    ],
    align=True,
)


class MotionFilter:
    def __init__(self, rig: Rig, wall: Wall, first: PoseFix) -> None:
        self._models = flight_model(rig), arm_model(rig), wall
        self._bottom_heavy = rig.capsule.mass_offset > 0
        self._filter = np.zeros(1, _FILTER)
        self._filter["time"], self._filter["roll_swing"] = first.time, CONTACT_ROLL
        self._filter["covariance"][0, :, 2, 2] = np.square(FIRST_DISTURBANCE)
        self.restart(first)

    def restart(self, fix: PoseFix) -> None:
        """Forget the motion so far, but not the disturbance."""
        own = self._filter[0]
        own["time"], own["heading"], own["heading_variance"], own["field"] = fix.time, fix.heading, 1.0, 0.0
        own["mean"][:2] = fix.position, np.zeros(3)
        own["covariance"][:, :2, :] = own["covariance"][:, :, :2] = 0.0
        own["covariance"][:, 0, 0], own["covariance"][:, 1, 1] = 0.01**2, 0.05**2

    def update(self, arm: ArmState, fixes: list[PoseFix]) -> None:
        """Take in the fixes, and move on to the time of the arm's state."""
        table = np.array([[fix.time, *fix.position, *fix.heading, *fix.covariance.diagonal()] for fix in fixes])
        _update(*self._models, self._filter, arm.time, arm.angles, arm.speeds, table.reshape(-1, 13))

    def state(self, time: float, lost: bool) -> CapsuleState:
        rotation, covariance = np.empty((3, 3)), np.zeros((6, 6))
        _orient(self._filter, self._bottom_heavy, rotation, covariance)
        position, velocity, disturbance = self._filter["mean"][0].copy()
        return CapsuleState(time, position, rotation, velocity, disturbance, covariance, lost)


@kernel
def _update(
    model: FlightModel,
    arm: ArmModel,
    wall: Wall,
    filters: Array,
    now: float,
    angles: Array,
    speeds: Array,
    fixes: Array,
) -> None:
    own, pose = filters[0], forward(arm, angles)
    linear, angular = epm_twist(pose, speeds)
    for index in range(len(fixes) + 1):
        time = fixes[index, 0] if index < len(fixes) else now
        step = time - own.time
        if step > 0.0:
            middle = time - 0.5 * step - now
            axis = add_scaled(pose.moment, cross(angular, pose.moment), middle)
            position = add_scaled(row(own.mean, 0), row(own.mean, 1), 0.5 * step)
            acceleration, held = expected_acceleration(
                model, wall, position, row(own.mean, 1), row(own.mean, 2), add_scaled(pose.epm, linear, middle), axis
            )
            store(own.acceleration, 0, acceleration)
            _predict(own, step, held)
            axis = add_scaled(pose.moment, cross(angular, pose.moment), time - now)
            field = unit(dipole_field(sub(row(own.mean, 0), add_scaled(pose.epm, linear, time - now)), axis))
            if own.field.any() and not held:
                store(own.heading, 0, unit(add(load(own.heading, 0), sub(field, load(own.field, 0)))))
            store(own.field, 0, field)
            own.time = time
        if index < len(fixes):
            _correct(own, fixes[index], time - own.time)


@kernel
def _predict(own: Any, step: float, held: bool) -> None:
    # On the wall the disturbance cannot be told from the wall's push, so nothing is learned about it there.
    coupled = 0.0 if held else step
    transition = np.array([[1.0, step, 0.5 * step * coupled], [0.0, 1.0, coupled], [0.0, 0.0, 1.0]])
    for axis in range(3):
        own.mean[0, axis] += step * (own.mean[1, axis] + 0.5 * step * own.acceleration[axis])
        own.mean[1, axis] += step * own.acceleration[axis]
        covariance = own.covariance[axis]
        covariance[:] = transition @ covariance.copy() @ transition.T
        covariance[1, 1] += step * (CONTACT_NOISE if held else FLIGHT_NOISE)
        covariance[2, 2] += step * DISTURBANCE_DRIFT
    own.heading_variance += step * HEADING_NOISE
    own.roll_swing = CONTACT_ROLL if held else own.roll_swing * math.exp(-step / ROLL_SETTLING)


@kernel
def _correct(own: Any, fix: Array, lead: float) -> None:
    for axis in range(3):
        covariance = own.covariance[axis]
        innovation = fix[1 + axis] - own.mean[0, axis] - lead * own.mean[1, axis]
        variance = covariance[0, 0] + fix[7 + axis] + FIX_FLOOR**2
        if innovation**2 > SURPRISE**2 * variance:
            covariance[0, 0] += 0.25 * innovation**2
            covariance[1, 1] += (20.0 * innovation) ** 2
            variance += 0.25 * innovation**2
        shared = row(covariance, 0)
        for i in range(3):
            own.mean[i, axis] += shared[i] * innovation / variance
            for j in range(3):
                covariance[i, j] -= shared[i] * shared[j] / variance
    gain = own.heading_variance / (own.heading_variance + 0.5 * fix[10:13].sum())
    heading = load(own.heading, 0)
    store(own.heading, 0, unit(add_scaled(heading, sub(load(fix, 4), heading), gain)))
    own.heading_variance *= 1.0 - gain


@kernel
def _orient(filters: Array, bottom_heavy: bool, rotation: Array, covariance: Array) -> None:
    own = filters[0]
    heading = load(own.heading, 0)
    left = unit(cross(add(load(own.acceleration, 0), (0.0, 1e-9, GRAVITY)), heading))
    up = cross(heading, left)
    # The steeper the capsule points, the less its keel has to hang by.
    roll_variance = (HOVER_ROLL**2 + own.roll_swing**2) / max(1.0 - heading[2] ** 2, 1e-6)
    roll_variance = min(roll_variance if bottom_heavy else math.inf, math.pi**2 / 3.0)
    for i in range(3):
        store(rotation[i], 0, (heading[i], left[i], up[i]))
        covariance[i, i] = own.covariance[i, 0, 0] + FIX_FLOOR**2
        for j in range(3):
            along = heading[i] * heading[j]
            covariance[3 + i, 3 + j] = along * roll_variance + ((i == j) - along) * own.heading_variance
