"""The nominal physics of a capsule under the EPM, as the twin, the estimator and the controller share it."""

import math
from typing import NamedTuple

from capsule_nav.jit import kernel
from capsule_nav.magnetics.calibration import load_calibration
from capsule_nav.magnetics.dipole import MU0_OVER_4PI
from capsule_nav.magnetics.inversion import offset_for_force
from capsule_nav.settings.rig import GRAVITY, Rig
from capsule_nav.vectors import UP, Vec, norm, scale, sub

DRAG_COEFFICIENT = 1.0
ADDED_MASS_SHARE = 0.5


class FlightModel(NamedTuple):
    inertia: float  # mass with the added mass of the fluid
    weight: float  # less buoyancy
    drag: float  # force over speed squared
    coupling: float  # µ0/4π times both magnets' moments
    righting: float  # the torque with which its heavy side would level an upright capsule
    radius: float
    half_span: float  # from the centre to the centre of a round end


def flight_model(rig: Rig) -> FlightModel:
    capsule, known = rig.capsule, load_calibration(rig)
    displaced = rig.density * capsule.volume
    side_area = capsule.diameter * (capsule.length - capsule.diameter) + math.pi * capsule.radius**2
    return FlightModel(
        inertia=capsule.mass + ADDED_MASS_SHARE * displaced,
        weight=(capsule.mass - displaced) * GRAVITY,
        drag=0.5 * DRAG_COEFFICIENT * rig.density * side_area,
        coupling=MU0_OVER_4PI * math.hypot(*known.epm_moment) * known.capsule_moment,
        righting=capsule.mass * GRAVITY * capsule.mass_offset,
        radius=capsule.radius,
        half_span=capsule.half_length - capsule.radius,
    )


@kernel
def passive_force(model: FlightModel, velocity: Vec) -> Vec:
    """Weight, buoyancy and drag."""
    drag = scale(velocity, -model.drag * norm(velocity))
    return drag[0], drag[1], drag[2] - model.weight


@kernel
def force_for(model: FlightModel, velocity: Vec, acceleration: Vec) -> Vec:
    """The magnetic force that this motion takes."""
    return sub(scale(acceleration, model.inertia), passive_force(model, velocity))


@kernel
def hover_offset(model: FlightModel, heading: Vec) -> Vec:
    """From the EPM to a capsule that hovers still with this heading."""
    return offset_for_force(scale(UP, model.weight), heading, model.coupling)


def release_distance(model: FlightModel) -> float:
    """Beyond this the EPM carries under half of the capsule's weight, however the two are turned."""
    return -1.2 * hover_offset(model, UP)[2]
