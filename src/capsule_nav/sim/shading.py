"""The light that comes back along each ray that has met the wall."""

import numpy as np

from capsule_nav.jit import kernel
from capsule_nav.sim.appearance import Light, Tissue
from capsule_nav.sim.mucosa import product, surface
from capsule_nav.sim.wall_marks import Marks
from capsule_nav.vectors import Array, Vec, add, add_scaled, cross, dot, mix, norm, row, scale, sub

TOUCHING = 0.0002  # the depth of wall that is pressed against the lens
_DOME = 0.002  # nearer wall looks as it would from here: the capsule's dome keeps it off the optics
_UNIT_DISTANCE = 0.02  # a white wall this far away has a radiance of about 1
_LEDS = ((0.7071, 0.7071), (-0.7071, 0.7071), (-0.7071, -0.7071), (0.7071, -0.7071))


@kernel
def shade(
    tissue: Tissue,
    light: Light,
    marks: Marks,
    table: Array,
    chart: Array,
    faces: Array,
    lens: tuple[Vec, Vec, Vec, float],
    rays: Array,
    hits: tuple[Array, Array, Array, Array, Array],
) -> tuple[Array, Array]:
    """Each ray's radiance and depth.

    `lens` is its position, its x and y axes and its focal length in pixels. `rays` are in the base frame, with a unit
    component along the optical axis. `hits` are Embree's face, u, v, distance and outward normal.
    """
    position, right, down, focal = lens
    ahead = cross(right, down)
    hit_faces, us, vs, distances, outward = hits
    radiance, depth = np.empty((len(rays), 3), np.float32), np.empty(len(rays), np.float32)
    for i in range(len(rays)):
        ray = (np.float64(rays[i, 0]), np.float64(rays[i, 1]), np.float64(rays[i, 2]))
        length = norm(ray)
        # A lens that has sunk into the wall sees it from outside, or not at all.
        inside = hit_faces[i] >= 0 and dot(row(outward, i), ray) > 0.0
        face, u, v = (hit_faces[i], np.float64(us[i]), np.float64(vs[i])) if inside else (0, 0.0, 0.0)
        depth[i] = max(distances[i], TOUCHING) if inside else TOUCHING
        z = max(depth[i], _DOME)
        point, eye = add_scaled(position, ray, z), scale(ray, -1.0 / length)
        place = (faces[face, 0], faces[face, 1], faces[face, 2], u, v)
        albedo, normal, gloss = surface(tissue, marks, table, chart, place, point, z / focal)
        if not inside:
            normal = scale(ahead, -1.0)

        diffuse = highlight = 0.0
        to_ring = add_scaled(sub(position, point), ahead, -light.setback)
        for across, below in _LEDS:
            to_led = add_scaled(to_ring, mix(right, across, down, below), light.ring_radius)
            nearness = 1.0 / norm(to_led)
            to_led = scale(to_led, nearness)
            strength = (1 - light.beam * (1 + dot(to_led, ahead))) * nearness * nearness
            diffuse += strength * (max(dot(normal, to_led), 0.0) + light.bounce)
            halfway = add(to_led, eye)
            off_mirror = 1.0 - max(dot(normal, halfway), 0.0) ** 2 / dot(halfway, halfway)
            highlight += strength / (1.0 + light.shininess * off_mirror) ** 2

        kept = _UNIT_DISTANCE**2 / len(_LEDS) * (1 - light.vignetting * (1 - 1 / (length * length))) ** 2
        highlight *= light.gloss * gloss
        colour = product(add_scaled((highlight, highlight, highlight), albedo, diffuse), light.power)
        for channel in range(3):
            loss = 2 * z * length * light.attenuation[channel]
            radiance[i, channel] = kept * colour[channel] / (1 + loss * (1 + 0.5 * loss))  # exp(-loss), near enough
    return radiance, depth
