"""A Kalman filter on pose fixes, driven by the magnetic force.

The state is position, velocity, and the acceleration that the force model misses. The heading turns with the
field. A single dipole hides roll, so roll comes from the capsule hanging with its heavy side down.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from capsule_nav.anatomy.wall import Wall, wall_gap
from capsule_nav.arm.kinematics import ArmModel, arm_model, epm_twist, forward
from capsule_nav.jit import kernel
from capsule_nav.localization.force_model import TOUCHING, against_wall, free_acceleration, pull_and_heading
from capsule_nav.magnetics.flight import FlightModel, flight_model
from capsule_nav.settings.rig import DENSITY, GRAVITY, VISCOSITY, Rig
from capsule_nav.signals import ArmState, CapsuleState, PoseFix
from capsule_nav.vectors import Array, Vec, add, add_scaled, cross, dot, load, mix, scale, store, sub, unit


class ModelNoise(NamedTuple):
    """Spectral densities of what the model leaves out, for x, y and z."""

    flight: Vec = (4e-6, 4e-6, 1.5e-5)  # m²/s³
    drift: Vec = (4e-4, 4e-4, 6e-4)  # of the disturbance, m²/s⁵
    contact: float = 1e-3  # m²/s³
    heading: float = 1e-2  # rad²/s
    roll_settling: float = 1.7  # s, in water


FIRST_DISTURBANCE = (0.05, 0.05, 0.8, 0.1)  # m/s², then a share: a wrong mass or moment shows mostly as a wrong lift
AIRBORNE, WEIGHING_DRIFT = 0.0015, 2.0  # m, m²/s⁵
SURELY_RESTING, TAKE_OFF = 1.5, 0.1  # m/s² down, and up
SINKING = 3.2  # m/s² with no magnet, of the capsule for which ModelNoise is given
IMPACT_TIME, SHORTEST_PERIOD = 0.02, 0.01
NUDGE = 1e-5
FIX_FLOOR = 5e-5  # m: the part of the error that successive fixes share
SURPRISE = 4.0  # standard deviations of innovation that mean an unforeseen knock
HOVER_ROLL, CONTACT_ROLL = math.radians(1.5), math.radians(15.0)  # how far it swings in steady hover, and after a touch

STATES, GAIN = 10, 9  # the last state is by what share the capsule answers a pull more than the model says
_FILTER = np.dtype(
    [
        ("time", "f8"),
        ("mean", "f8", STATES),  # position, velocity, steady disturbance, GAIN
        ("covariance", "f8", (STATES, STATES)),
        ("acceleration", "f8", 3),
        ("disturbance", "f8", 3),
        ("heading", "f8", 3),
        ("heading_variance", "f8"),
        ("field", "f8", 3),
        ("epm_time", "f8"),
        ("epm_velocity", "f8", 3),
        ("roll_swing", "f8"),
        ("resting_gap", "f8"),
        ("carried", "?"),
        ("weighed", "?"),
    ],
    align=True,
)


class MotionFilter:
    def __init__(self, rig: Rig, wall: Wall, first: PoseFix) -> None:
        # A swing dies away by shear in the boundary layer, which goes with the root of density times viscosity.
        thinness = math.sqrt(DENSITY["water"] * VISCOSITY["water"] / (rig.density * VISCOSITY[rig.medium]))
        model, noise = flight_model(rig), ModelNoise()
        # The model's errors are shares of the pull that carries the capsule, which is three times as much in air.
        doubt = max(model.weight / model.inertia / SINKING, 1.0) ** 2
        flight, drift = (*noise.flight[:2], doubt * noise.flight[2]), scale(noise.drift, doubt)
        noise = noise._replace(flight=flight, drift=drift, roll_settling=noise.roll_settling * thinness)
        self._models = model, arm_model(rig), wall, noise
        # Where a hover is that stiff, the capsule's rolling would be mistaken for a wrong GAIN.
        self._first_disturbance = (*FIRST_DISTURBANCE[:3], FIRST_DISTURBANCE[3] / doubt**2)
        self._bottom_heavy = rig.capsule.mass_offset > 0
        self._filter = np.zeros(1, _FILTER)
        self._filter["time"], self._filter["roll_swing"] = first.time, CONTACT_ROLL
        self._resting_place = first.position
        self._forget_disturbance()
        self.restart(first)

    def move_wall(self, wall: Wall) -> None:
        flight, arm, _, noise = self._models
        self._models = flight, arm, wall, noise
        # A capsule that has only rested, where no wall was, has taught the filter nonsense.
        if math.dist(self._filter["mean"][0, :3], self._resting_place) < AIRBORNE:
            self._filter["mean"][0, 3:6], self._filter["carried"], self._filter["resting_gap"] = 0.0, False, 0.0
            self._forget_disturbance()

    def _forget_disturbance(self) -> None:
        own = self._filter[0]
        own["mean"][6:], own["covariance"][6:], own["covariance"][:, 6:], own["weighed"] = 0.0, 0.0, 0.0, False
        own["covariance"][6:, 6:] = np.diag(np.square(self._first_disturbance))

    def restart(self, fix: PoseFix) -> None:
        """Forget the motion so far, but not the disturbance."""
        own = self._filter[0]
        own["time"], own["heading"], own["heading_variance"], own["field"] = fix.time, fix.heading, 1.0, 0.0
        own["mean"][:3], own["mean"][3:6] = fix.position, 0.0
        own["covariance"][:6] = own["covariance"][:, :6] = 0.0
        own["covariance"][:6, :6] = np.diag(np.repeat([0.01**2, 0.05**2], 3))

    def update(self, arm: ArmState, fixes: list[PoseFix]) -> None:
        """Take in the fixes, and move on to the time of the arm's state."""
        table = np.array(
            [[fix.time, *fix.position, *fix.heading, *fix.covariance.diagonal(), fix.bound] for fix in fixes]
        )
        _update(*self._models, self._filter, arm.time, arm.angles, arm.speeds, table.reshape(-1, 14))

    def state(self, time: float, lost: bool) -> CapsuleState:
        rotation, covariance = np.empty((3, 3)), np.zeros((6, 6))
        _orient(self._filter, self._bottom_heavy, rotation, covariance)
        mean, disturbance = self._filter["mean"][0].copy(), self._filter["disturbance"][0].copy()
        return CapsuleState(time, mean[:3], rotation, mean[3:6], disturbance, covariance, lost)


@kernel
def _update(
    model: FlightModel,
    arm: ArmModel,
    wall: Wall,
    noise: ModelNoise,
    filters: Array,
    now: float,
    angles: Array,
    speeds: Array,
    fixes: Array,
) -> None:
    own, pose = filters[0], forward(arm, angles)
    linear, angular = epm_twist(pose, speeds)
    # The hover is so stiff that the tenth of a millimetre which the EPM's acceleration makes is felt.
    speeding_up = scale(sub(linear, load(own.epm_velocity, 0)), 1.0 / max(now - own.epm_time, SHORTEST_PERIOD))
    own.epm_time = now
    store(own.epm_velocity, 0, linear)
    for index in range(len(fixes) + 1):
        time = fixes[index, 0] if index < len(fixes) else now
        step = time - own.time
        if step > 0.0:
            # The EPM's pose in the middle of the step, carried back from the arm's latest state.
            ago = now - time + 0.5 * step
            epm = add(pose.epm, mix(linear, -ago, speeding_up, 0.5 * ago * ago))
            axis = add_scaled(pose.moment, cross(angular, pose.moment), -ago)
            _predict(model, wall, noise, own, epm, axis, step)
            own.time = time
        if index < len(fixes):
            _correct_position(own, fixes[index], time - own.time)
            _correct_heading(own, fixes[index])


@kernel
def _predict(model: FlightModel, wall: Wall, noise: ModelNoise, own: Any, epm: Vec, axis: Vec, step: float) -> None:
    velocity, covariance = load(own.mean, 3), own.covariance
    middle = add_scaled(load(own.mean, 0), velocity, 0.5 * step)
    pull, field = pull_and_heading(model, sub(middle, epm), axis)
    beyond_hover = scale((pull[0], pull[1], pull[2] - model.weight), 1.0 / model.inertia)
    gap, inward = wall_gap(wall, model, middle, load(own.heading, 0), 0.0)
    inward = unit(inward)
    if not own.carried:
        _notice_take_off(own, gap, free_acceleration(model, pull, velocity, load(own.mean, 6))[2])
    store(own.disturbance, 0, add_scaled(load(own.mean, 6), beyond_hover, own.mean[GAIN]))
    free = free_acceleration(model, pull, velocity, load(own.disturbance, 0))
    acceleration, held = against_wall(model, free, gap, inward)
    leaving = dot(velocity, inward)
    if gap < 0.0 and leaving < 0.0:
        velocity = add_scaled(velocity, inward, -leaving * min(step / IMPACT_TIME, 1.0))
    store(own.acceleration, 0, acceleration)
    store(own.mean, 0, add(load(own.mean, 0), mix(velocity, step, acceleration, 0.5 * step * step)))
    store(own.mean, 3, add_scaled(velocity, acceleration, step))

    transition = np.eye(STATES)
    for i, nudge in enumerate(((NUDGE, 0.0, 0.0), (0.0, NUDGE, 0.0), (0.0, 0.0, NUDGE))):
        transition[i, 3 + i] = step
        # On the wall the disturbance cannot be told from the wall's push, so nothing is learned about it there.
        if not held:
            transition[i, 6 + i], transition[3 + i, 6 + i] = 0.5 * step * step, step
            transition[3 + i, GAIN] = step * beyond_hover[i] * (own.weighed and gap > TOUCHING)
            stiffness = sub(pull_and_heading(model, add(sub(middle, epm), nudge), axis)[0], pull)
            store(transition[:, i], 3, scale(stiffness, step / (NUDGE * model.inertia)))
    if own.field.any():
        # Errors of the EPM's mount turn with the flange, and are most of the level disturbance.
        turn = (own.field[0] * field[1] - own.field[1] * field[0]) / max(field[0] ** 2 + field[1] ** 2, 0.1)
        transition[6, 6] = transition[7, 7] = math.cos(turn)
        transition[6, 7], transition[7, 6] = -math.sin(turn), math.sin(turn)
        own.mean[6:8] = transition[6:8, 6] * own.mean[6] + transition[6:8, 7] * own.mean[7]
    moved = transition @ covariance @ transition.T
    covariance[:] = 0.5 * (moved + moved.T)  # the hover is unstable, and would blow up any asymmetry
    knock = (leaving / IMPACT_TIME) ** 2 * step if gap < TOUCHING and leaving < 0.0 else 0.0
    for i in range(3):
        covariance[3 + i, 3 + i] += step * (knock + (noise.contact if held else noise.flight[i]))
        covariance[6 + i, 6 + i] += step * noise.drift[i]
    # Until it has left the wall, the capsule has not been weighed: what seems to be learned is only the wall's push.
    own.weighed |= gap > AIRBORNE + own.resting_gap and not held
    if not own.weighed and not held:
        covariance[8, 8] += step * WEIGHING_DRIFT

    if own.field.any() and not held:
        store(own.heading, 0, unit(add(load(own.heading, 0), sub(field, load(own.field, 0)))))
    store(own.field, 0, field)
    own.heading_variance += step * noise.heading
    own.roll_swing = CONTACT_ROLL if held else own.roll_swing * math.exp(-step / noise.roll_settling)


@kernel
def _notice_take_off(own: Any, gap: float, lift: float) -> None:
    """A capsule that rises while the model has it pressed down is lighter than it was thought to be."""
    if lift < -SURELY_RESTING:
        own.resting_gap += 0.1 * (gap - own.resting_gap)
    elif lift < 0.0 and gap - own.resting_gap > 4.0 * math.sqrt(own.covariance[2, 2] + FIX_FLOOR**2):
        own.mean[8], own.carried = own.mean[8] + TAKE_OFF - lift, True
    own.carried |= lift >= 0.0


@kernel
def _correct_position(own: Any, fix: Array, lead: float) -> None:
    covariance, bound = own.covariance, fix[13]
    for axis in range(3):
        innovation = fix[1 + axis] - own.mean[axis] - lead * own.mean[3 + axis]
        variance = covariance[axis, axis] + fix[7 + axis] + FIX_FLOOR**2
        excess = max(abs(innovation) - bound, 0.0)
        if excess**2 > SURPRISE**2 * variance:
            covariance[axis, axis] += 0.25 * excess**2
            covariance[3 + axis, 3 + axis] += (20.0 * excess) ** 2
            variance += 0.25 * excess**2
        shift, learned = _within(innovation, bound, variance) if bound > 0.0 else (innovation, 1.0)
        shared = covariance[axis].copy()
        for i in range(STATES):
            own.mean[i] += shared[i] * shift / variance
            for j in range(STATES):
                covariance[i, j] -= shared[i] * shared[j] * learned / variance


@kernel
def _within(middle: float, bound: float, variance: float) -> tuple[float, float]:
    """Of a zero-mean Gaussian known to lie within `bound` of `middle`: its mean, and the share of variance lost."""
    sigma = math.sqrt(variance)
    low, high = (middle - bound) / sigma, (middle + bound) / sigma
    mass = math.sqrt(0.5 * math.pi) * (math.erf(high / math.sqrt(2.0)) - math.erf(low / math.sqrt(2.0)))
    at_low, at_high = math.exp(-0.5 * low * low) / mass, math.exp(-0.5 * high * high) / mass
    return sigma * (at_low - at_high), min((at_low - at_high) ** 2 - low * at_low + high * at_high, 1.0)


@kernel
def _correct_heading(own: Any, fix: Array) -> None:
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
        for j in range(3):
            covariance[i, j] = own.covariance[i, j] + (i == j) * FIX_FLOOR**2
            along = heading[i] * heading[j]
            covariance[3 + i, 3 + j] = along * roll_variance + ((i == j) - along) * own.heading_variance
