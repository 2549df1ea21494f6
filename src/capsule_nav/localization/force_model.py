"""The acceleration that the EPM's known pose should give the capsule."""

import math

from capsule_nav.anatomy.wall import Wall, wall_gap
from capsule_nav.jit import kernel
from capsule_nav.magnetics.dipole import MU0_OVER_4PI, dipole_field, dipole_force
from capsule_nav.magnetics.flight import FlightModel, passive_force
from capsule_nav.vectors import Vec, add, add_scaled, clipped, dot, scale, sub, unit

TOUCHING = 0.0012  # a gap that the position's error may hide
# More of it per capsule weight towards the wall, up to this many: a capsule pressed that hard would have closed it.
DOUBT, HARD_PRESSED = 0.0032, 0.63
HOLDING_FRICTION = 0.6  # generous, as a capsule that lies on a slope is at rest


@kernel
def pull_and_heading(model: FlightModel, offset: Vec, epm_axis: Vec) -> tuple[Vec, Vec]:
    """The force on a free capsule, and its heading: along the field, but for its heavy side levelling it a little."""
    source = scale(epm_axis, model.coupling / MU0_OVER_4PI)
    x, y, z = dipole_field(offset, source)  # times the capsule's moment: a torque
    heading = unit((x, y, z - model.righting * z / max(math.hypot(x, y), 0.2 * abs(z))))
    return dipole_force(offset, source, heading), heading


@kernel
def expected_acceleration(
    model: FlightModel, wall: Wall, position: Vec, velocity: Vec, disturbance: Vec, epm: Vec, epm_axis: Vec
) -> tuple[Vec, bool]:
    """The acceleration, and whether the wall holds the capsule back."""
    pull, heading = pull_and_heading(model, sub(position, epm), epm_axis)
    free = free_acceleration(model, pull, velocity, disturbance)
    gap, inward = wall_gap(wall, model, position, heading, 0.0)
    return against_wall(model, free, gap, unit(inward))


@kernel
def free_acceleration(model: FlightModel, pull: Vec, velocity: Vec, disturbance: Vec) -> Vec:
    return add_scaled(disturbance, add(pull, passive_force(model, velocity)), 1.0 / model.inertia)


@kernel
def against_wall(model: FlightModel, free: Vec, gap: float, inward: Vec) -> tuple[Vec, bool]:
    """What the wall leaves of an acceleration, and whether it took any."""
    pressing = -dot(free, inward)
    if gap > TOUCHING + DOUBT * min(pressing * model.inertia / model.weight, HARD_PRESSED) or pressing <= 0.0:
        return free, False
    sliding = add_scaled(free, inward, pressing)
    return sub(sliding, clipped(sliding, HOLDING_FRICTION * pressing)), True
