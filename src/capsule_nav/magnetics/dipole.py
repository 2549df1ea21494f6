"""Point dipoles. `offset` always runs from the source magnet to where the field is taken."""

import math

from capsule_nav.jit import kernel
from capsule_nav.vectors import Vec, add_scaled, cross, dot, mix, scale

MU0_OVER_4PI = 1e-7


@kernel
def dipole_field(offset: Vec, moment: Vec) -> Vec:
    inverse_square = 1.0 / dot(offset, offset)
    strength = MU0_OVER_4PI * inverse_square * math.sqrt(inverse_square)
    return mix(offset, 3.0 * dot(offset, moment) * inverse_square * strength, moment, -strength)


@kernel
def dipole_force(offset: Vec, source: Vec, target: Vec) -> Vec:
    """Force on the `target` moment from the `source` moment."""
    inverse_square = 1.0 / dot(offset, offset)
    along_source, along_target = dot(offset, source), dot(offset, target)
    radial = dot(source, target) - 5.0 * along_source * along_target * inverse_square
    direction = add_scaled(mix(target, along_source, source, along_target), offset, radial)
    return scale(direction, 3.0 * MU0_OVER_4PI * inverse_square * inverse_square * math.sqrt(inverse_square))


@kernel
def dipole_torque(offset: Vec, source: Vec, target: Vec) -> Vec:
    """Torque on the `target` moment from the `source` moment."""
    return cross(target, dipole_field(offset, source))
