"""The exact field outside a uniformly magnetised cube."""

import math

from capsule_nav.jit import inlined
from capsule_nav.magnetics.dipole import MU0_OVER_4PI
from capsule_nav.vectors import Vec, add_scaled, cross, dot, mix, norm, scale, unit


@inlined
def cube_field(offset: Vec, moment: Vec, z_axis: Vec, edge: float) -> Vec:
    """Field at `offset` from the centre. The moment is normal to one pair of faces, and `z_axis` to another."""
    x_axis = unit(moment)
    y_axis = unit(cross(z_axis, x_axis))
    z_axis = cross(x_axis, y_axis)
    x, y, z = dot(offset, x_axis), dot(offset, y_axis), dot(offset, z_axis)
    # Each pole face is a charged square. Mirrored into the first octant, no logarithm meets zero outside the cube.
    solid_angle, ratio_y, ratio_z = 0.0, 1.0, 1.0
    for i in (-1.0, 1.0):
        for j in (-1.0, 1.0):
            for k in (-1.0, 1.0):
                u, v, w = abs(x) - 0.5 * edge * i, abs(y) - 0.5 * edge * j, abs(z) - 0.5 * edge * k
                distance = math.sqrt(u * u + v * v + w * w)
                solid_angle += i * j * k * math.atan2(v * w, u * distance)
                ratio_y *= w + distance if i * j * k < 0 else 1.0 / (w + distance)
                ratio_z *= v + distance if i * j * k < 0 else 1.0 / (v + distance)
    along_y = math.copysign(1.0, x * y) * math.log(ratio_y)
    along_z = math.copysign(1.0, x * z) * math.log(ratio_z)
    field = add_scaled(mix(x_axis, solid_angle, y_axis, along_y), z_axis, along_z)
    return scale(field, MU0_OVER_4PI * norm(moment) / edge**3)
