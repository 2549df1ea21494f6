"""The acceleration that the EPM's known pose should give the capsule."""

from capsule_nav.anatomy.wall import Wall, wall_gap
from capsule_nav.jit import inlined
from capsule_nav.magnetics.dipole import MU0_OVER_4PI, dipole_field, dipole_force
from capsule_nav.magnetics.flight import FlightModel, passive_force
from capsule_nav.vectors import Vec, add, add_scaled, clipped, dot, scale, sub, unit

TOUCHING = 0.0012  # a gap that the position's error may hide
HOLDING_FRICTION = 0.6  # generous, as a capsule that lies on a slope is at rest


@inlined
def expected_acceleration(
    model: FlightModel, wall: Wall, position: Vec, velocity: Vec, disturbance: Vec, epm: Vec, epm_axis: Vec
) -> tuple[Vec, bool]:
    """The acceleration of a capsule that lies along the field, and whether the wall holds it back."""
    offset = sub(position, epm)
    heading = unit(dipole_field(offset, epm_axis))
    pull = dipole_force(offset, epm_axis, scale(heading, model.coupling / MU0_OVER_4PI))
    free = add_scaled(disturbance, add(pull, passive_force(model, velocity)), 1.0 / model.inertia)
    gap, inward = wall_gap(wall, model, position, heading, 0.0)
    inward = unit(inward)
    pressing = -dot(free, inward)
    if gap > TOUCHING or pressing <= 0.0:
        return free, False
    sliding = add_scaled(free, inward, pressing)
    return sub(sliding, clipped(sliding, HOLDING_FRICTION * pressing)), True
