"""The stomach's wall as kernels meet it: a distance field, dented by a travelling peristaltic wave."""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from capsule_nav.anatomy.distance_field import Grid, sample, signed_distance
from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.jit import kernel
from capsule_nav.magnetics.flight import FlightModel
from capsule_nav.settings.rig import Peristalsis
from capsule_nav.signals import Placement
from capsule_nav.vectors import ZERO, Vec, add_scaled, norm, sub

COARSE_SPACING = 0.012


class Wall(NamedTuple):
    distance: Grid
    along: Grid  # metres from the fundus, along the stomach
    wave_depth: float = 0.0
    wavelength: float = 1.0
    wave_speed: float = 0.0

    def moved(self, placement: Placement) -> "Wall":
        return self._replace(distance=self.distance.moved(placement), along=self.along.moved(placement))


def build_wall(stomach: Stomach, spacing: float = 0.002) -> Wall:
    """The wall at rest."""
    distance = signed_distance(stomach.vertices, stomach.faces, spacing)
    shape = tuple(int(nodes * spacing / COARSE_SPACING) + 2 for nodes in distance.values.shape)
    vertices, progress = stomach.vertices[::8], stomach.progress[::8]
    nearest = KDTree(vertices).query(np.moveaxis(np.indices(shape), 0, -1) * COARSE_SPACING + distance.origin)[1]
    slices = np.array_split(vertices[np.argsort(progress)], 12)
    centreline = [stomach.fundus, *(part.mean(0) for part in slices), stomach.antrum]
    length = np.linalg.norm(np.diff(centreline, axis=0), axis=1).sum()
    along = gaussian_filter(progress[nearest] * length, 1.0).astype(np.float32)
    return Wall(distance, Grid(along, distance.origin, COARSE_SPACING))


def with_peristalsis(wall: Wall, wave: Peristalsis) -> Wall:
    return wall._replace(wave_depth=wave.depth, wavelength=wave.speed * wave.period, wave_speed=wave.speed)


@kernel
def dent(wall: Wall, point: Vec, time: float) -> tuple[float, Vec]:
    """How far the wave has pushed the wall in near a point, and the gradient of that."""
    if wall.wave_depth == 0.0:
        return 0.0, ZERO
    along, slope = sample(wall.along, point)
    phase = math.pi * (along - wall.wave_speed * time) / wall.wavelength
    sine = math.sin(phase)
    # A ring about a third of a wavelength wide.
    rise = 4.0 * wall.wave_depth * sine**3 * math.cos(phase) * math.pi / wall.wavelength
    return wall.wave_depth * sine**4, add_scaled(ZERO, slope, rise)


@kernel
def clearance(wall: Wall, point: Vec, time: float) -> tuple[float, Vec]:
    """Distance to the wall, negative outside the lumen, and its gradient, which points inwards."""
    distance, inward = sample(wall.distance, point)
    depth, slope = dent(wall, point, time)
    return distance - depth, sub(inward, slope)


@kernel
def is_clear(wall: Wall, start: Vec, end: Vec, radius: float, time: float) -> bool:
    """Whether a ball of this radius can pass from start to end in a straight line."""
    line = sub(end, start)
    length, travelled = norm(line), 0.0
    while travelled < length:
        room = clearance(wall, add_scaled(start, line, travelled / length), time)[0] - radius
        if room < 0.0:
            return False
        travelled += max(room, 0.4 * wall.distance.spacing)
    return True


@kernel
def wall_gap(wall: Wall, capsule: FlightModel, centre: Vec, heading: Vec, time: float) -> tuple[float, Vec]:
    """The gap between the capsule and the wall, negative where it presses in, and the inward normal there."""
    least, normal = clearance(wall, centre, time)
    for along in (-capsule.half_span, capsule.half_span):
        distance, inward = clearance(wall, add_scaled(centre, heading, along), time)
        if distance < least:
            least, normal = distance, inward
    return least - capsule.radius, normal
