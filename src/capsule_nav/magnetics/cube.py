"""The exact field outside a uniformly magnetised cube."""

import math

from capsule_nav.jit import kernel
from capsule_nav.magnetics.dipole import MU0_OVER_4PI
from capsule_nav.vectors import Vec, add_scaled, cross, dot, mix, norm, scale, unit


@kernel
def cube_field(offset: Vec, moment: Vec, z_axis: Vec, edge: float) -> Vec:
    """Field at `offset` from the centre. The moment is normal to one pair of faces, and `z_axis` to another."""
    x_axis = unit(moment)
    y_axis = unit(cross(z_axis, x_axis))
    z_axis = cross(x_axis, y_axis)
    x, y, z = dot(offset, x_axis), dot(offset, y_axis), dot(offset, z_axis)
    # Each pole face is a charged square. Mirrored into the first octant, no logarithm meets zero outside the cube.
    # The corners' angles are added as the phase of a product, which takes one arctangent for the eight of them.
    turn, over_y, under_y, over_z, under_z = 1.0 + 0.0j, 1.0, 1.0, 1.0, 1.0
    for corner in range(8):
        i, j, k = (corner & 1) * 2 - 1.0, (corner & 2) - 1.0, (corner & 4) / 2 - 1.0
        u, v, w = abs(x) - 0.5 * edge * i, abs(y) - 0.5 * edge * j, abs(z) - 0.5 * edge * k
        distance = math.sqrt(u * u + v * v + w * w)
        turn *= complex(u * distance if u else 1e-30, i * j * k * v * w)
        if i * j * k < 0:
            over_y, over_z = over_y * (w + distance), over_z * (v + distance)
        else:
            under_y, under_z = under_y * (w + distance), under_z * (v + distance)
    # As atan2, which costs several times as much.
    solid_angle = math.atan(turn.imag / turn.real) + (math.copysign(math.pi, turn.imag) if turn.real < 0.0 else 0.0)
    # Close to the cube it passes half a turn. It is positive over a pole face, and negative between their planes.
    if solid_angle < 0.0 and max(abs(y), abs(z)) < 0.5 * edge:
        solid_angle += 2.0 * math.pi
    elif solid_angle > 0.0 and abs(x) < 0.5 * edge:
        solid_angle -= 2.0 * math.pi
    along_y = math.copysign(1.0, x * y) * math.log(over_y / under_y)
    along_z = math.copysign(1.0, x * z) * math.log(over_z / under_z)
    field = add_scaled(mix(x_axis, solid_angle, y_axis, along_y), z_axis, along_z)
    return scale(field, MU0_OVER_4PI * norm(moment) / edge**3)
