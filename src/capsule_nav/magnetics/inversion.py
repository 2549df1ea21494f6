"""Where the EPM must be to give a capsule that lies along the field a wanted force and heading.

With u the unit offset from the EPM to the capsule at distance d, h the heading and c = u·h, the field lies along h
when the EPM's moment points along 1.5 c u − h. The force is then

    F = −3 k ((1 − c²/2) u + c h / 2) / (d⁴ √(1 − 0.75 c²)),    k = µ0/4π · |EPM moment| · |capsule moment|.

`coupling` below is k.
"""

import math

from capsule_nav.jit import kernel
from capsule_nav.vectors import Vec, add_scaled, dot, mix, norm, scale, unit


@kernel
def moment_direction(offset: Vec, heading: Vec) -> Vec:
    """The EPM's moment direction that puts the field along `heading`, at `offset` from the EPM."""
    return unit(mix(offset, 1.5 * dot(offset, heading) / dot(offset, offset), heading, -1.0))


@kernel
def aligned_force(offset: Vec, heading: Vec, coupling: float) -> Vec:
    squared = dot(offset, offset)
    direction = unit(offset)
    c = dot(direction, heading)
    strength = -3.0 * coupling / (squared * squared * math.sqrt(1.0 - 0.75 * c * c))
    return mix(direction, (1.0 - 0.5 * c * c) * strength, heading, 0.5 * c * strength)


@kernel
def offset_for_force(force: Vec, heading: Vec, coupling: float) -> Vec:
    """The inverse of `aligned_force`."""
    away = scale(unit(force), -1.0)
    along = dot(away, heading)
    across = add_scaled(away, heading, -along)
    # u is across + along · (2 − c²)/(3 − c²) · h, normalised; as a fixed point in c² it gains a digit a round.
    along_squared = along * along
    c_squared = 0.5 * along_squared
    ratio = 0.0
    for _ in range(4):
        ratio = (2.0 - c_squared) / (3.0 - c_squared)
        shrunk = along_squared * ratio * ratio
        c_squared = shrunk / (1.0 - along_squared + shrunk)
    direction = unit(add_scaled(across, heading, along * ratio))
    distance = math.sqrt(math.sqrt(norm(aligned_force(direction, heading, coupling)) / norm(force)))
    return scale(direction, distance)
