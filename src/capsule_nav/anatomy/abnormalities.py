"""Seeded abnormalities, carved into a stomach that lies on the bench. The rest of its wall stays where it is."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from capsule_nav.anatomy.distance_field import signed_distance
from capsule_nav.anatomy.loading import LoadedStomach
from capsule_nav.anatomy.placement import place_on_bench
from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.anatomy.voxels import surface_of
from capsule_nav.errors import InputError
from capsule_nav.settings.abnormality import Abnormality
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array, normalized

# From the mildest to the most severe.
HERNIA_LENGTH, HERNIA_WIDTH, HIATUS_WIDTH = (0.02, 0.07), (0.028, 0.06), (0.02, 0.036)
WAIST_SHARE, NARROWEST_WAIST = 0.7, 0.011  # of the lumen's width; and a width that stops the capsule
DENT_DEPTH, MASS_RADIUS = (0.01, 0.04), (0.03, 0.055)

_PITCH = 0.003
_PASSAGE = 0.018  # that a mass leaves open
_TRIES = 20
_GOLDEN = (5**0.5 - 1) / 2


class _Section(NamedTuple):
    """A cut across the stomach."""

    ring: Array  # of the wall's vertices
    centre: Array  # where the lumen is roomiest
    radius: float  # of that room
    normal: Array


class _Solid:
    """A stomach as the depth inside its wall at points of a grid, with room around it for a hernia."""

    def __init__(self, stomach: Stomach) -> None:
        grid, room = signed_distance(stomach.vertices, stomach.faces, _PITCH), int(HERNIA_LENGTH[1] / _PITCH) + 1
        padding = np.array([room, room, 2])
        self.stomach, self.origin = stomach, np.array(grid.origin) - padding * _PITCH
        self.depth = np.pad(grid.values, np.c_[padding, padding], constant_values=-0.02)
        self.points = (np.moveaxis(np.indices(self.depth.shape), 0, -1) * _PITCH + self.origin).astype(np.float32)
        self.progress = np.full(self.depth.shape, np.inf)
        near = self.depth > -2 * _PITCH
        self.progress[near] = stomach.progress[::8][KDTree(stomach.vertices[::8]).query(self.points[near])[1]]

    def section(self, progress: float) -> _Section:
        ring = self.stomach.vertices[np.argsort(np.abs(self.stomach.progress - progress))[:200]]
        normal = np.linalg.eigh(np.cov(ring.T))[1][:, 0]
        within = (np.abs((self.points - ring.mean(axis=0)) @ normal) < _PITCH) & (abs(self.progress - progress) < 0.2)
        roomiest = np.where(within, self.depth, -np.inf).argmax()
        return _Section(ring, self.points.reshape(-1, 3)[roomiest], float(self.depth.flat[roomiest]), normal)

    def wall_along(self, start: Array, direction: Array) -> Array:
        """Where a ray from within the lumen leaves it."""
        line = start + np.outer(np.arange(0, 0.3, 0.001), direction)
        depths = ndimage.map_coordinates(self.depth, ((line - self.origin) / _PITCH).T, order=1, cval=-1)
        return line[np.argmax(depths < 0)]

    def cylindrical(self, origin: Array, axis: Array) -> tuple[Array, Array]:
        """How far each point is along an axis, and from it."""
        offsets = self.points - origin
        along = offsets @ axis
        return along, np.sqrt(np.maximum(np.sum(offsets**2, axis=-1) - along**2, 0))


def severity(seed: int) -> float:
    """From 0 for the mildest to 1. Any few seeds in a row spread evenly over that range."""
    return (0.5 + seed * _GOLDEN) % 1


def with_abnormality(loaded: LoadedStomach, kind: Abnormality, seed: int, rig: Rig, foreseen: bool) -> LoadedStomach:
    """If it is not `foreseen`, the scan is planned on the stomach without it."""
    stomach, description = abnormal_stomach(loaded.stomach, kind, seed)
    if foreseen:
        placed = stomach if rig.bench.registration else place_on_bench(stomach, rig, lay_flat=False)
        return LoadedStomach(placed, f"{loaded.summary}; given {description}")
    return replace(loaded, summary=f"{loaded.summary}; unknown to the plan, {description}", actual=stomach)


def abnormal_stomach(stomach: Stomach, kind: Abnormality, seed: int) -> tuple[Stomach, str]:
    """The changed stomach in the same coordinates, and words for what it has."""
    carve = {Abnormality.HIATAL_HERNIA: _hernia, Abnormality.HOURGLASS: _waist, Abnormality.COMPRESSION: _dent}[kind]
    rng, solid = np.random.default_rng([seed, *kind.encode()]), _Solid(stomach)
    for _ in range(_TRIES):
        depth, description = carve(solid, severity(seed), rng)
        # A cut may part the stomach in two, and a pouch may grow into another stretch of it.
        if ndimage.label(depth > _PITCH / 2)[1] <= ndimage.label(solid.depth > _PITCH / 2)[1]:
            mesh = surface_of(depth, _PITCH)
            if mesh.is_watertight and mesh.euler_number == stomach.mesh.euler_number:
                return _labelled_like(
                    stomach, np.array(mesh.vertices) + solid.origin, np.array(mesh.faces)
                ), description
    raise InputError(f"this stomach has no place for the {kind} of seed {seed}")


def _labelled_like(normal: Stomach, vertices: Array, faces: Array) -> Stomach:
    """Found anew, the ends would go astray: a hernia passes for a slim antrum."""
    progress = normal.progress[KDTree(normal.vertices).query(vertices)[1]]
    regions = normal.face_regions[KDTree(normal.mesh.triangles_center).query(vertices[faces].mean(axis=1))[1]]
    fundus, antrum = vertices[[progress.argmin(), progress.argmax()]]
    return Stomach(vertices, faces.astype(np.int64), fundus, antrum, progress, regions)


def _hernia(solid: _Solid, grade: float, rng: np.random.Generator) -> tuple[Array, str]:
    """A pouch beyond the diaphragm, on a neck that leaves the cardia towards the head."""
    length, width, hiatus = (_graded(span, grade) for span in (HERNIA_LENGTH, HERNIA_WIDTH, HIATUS_WIDTH))
    start, level = solid.section(rng.uniform(0.14, 0.24)).centre, np.array([1, 1, 0])
    headwards = normalized((start - solid.section(0.5).centre) * level)
    to_antrum = (solid.stomach.antrum - start) * level
    lesser_side = normalized(to_antrum - headwards * (to_antrum @ headwards))
    direction = normalized(headwards + rng.uniform(0.4, 1.2) * lesser_side)
    along, aside = solid.cylindrical(solid.wall_along(start, direction), direction)
    neck = hiatus / 2 - np.hypot(aside, along - along.clip(-hiatus / 2, max(length - hiatus, 0.0)))
    pouch = width / 2 - np.hypot(aside, (along - length / 2) * width / length)
    description = f"a hiatal hernia {length * 1e3:.0f} mm long through a hiatus of {hiatus * 1e3:.0f} mm"
    return _joined(solid.depth, np.maximum(neck, pouch), 0.005), description


def _waist(solid: _Solid, grade: float, rng: np.random.Generator) -> tuple[Array, str]:
    """A ring of scar round the body."""
    place = rng.uniform(0.4, 0.6)
    cut = solid.section(place)
    width = _graded((WAIST_SHARE * 2 * cut.radius, NARROWEST_WAIST), grade)
    along, aside = solid.cylindrical(cut.centre, cut.normal)
    # The second factor spares the antrum where it has curled back into the ring's plane.
    grip = np.exp(-((along / rng.uniform(0.012, 0.02)) ** 2)) * np.exp(-(((solid.progress - place) / 0.17) ** 6))
    depth = solid.depth - grip * np.maximum(solid.depth - (width / 2 - aside), 0)
    return depth, f"an hourglass waist of {width * 1e3:.0f} mm in a lumen of {cut.radius * 2e3:.0f} mm"


def _dent(solid: _Solid, grade: float, rng: np.random.Generator) -> tuple[Array, str]:
    """A round mass, such as a cyst or a swollen organ, that presses on any side."""
    cut = solid.section(rng.uniform(0.25, 0.7))
    outward = normalized(rng.choice(cut.ring) - cut.centre)
    wall = solid.wall_along(cut.centre, outward)
    across = float(np.linalg.norm(wall - solid.wall_along(cut.centre, -outward)))
    depth, radius = min(_graded(DENT_DEPTH, grade), across - _PASSAGE), _graded(MASS_RADIUS, grade)
    mass = radius - np.linalg.norm(solid.points - (wall + (radius - depth) * outward), axis=-1)
    description = f"a dent {depth * 1e3:.0f} mm deep from a mass of {radius * 2e3:.0f} mm"
    return -_joined(-solid.depth, mass, 0.014), description


def _graded(span: tuple[float, float], grade: float) -> float:
    return span[0] + grade * (span[1] - span[0])


def _joined(one: Array, other: Array, rounding: float) -> Array:
    """The union of two solids, rounded where they meet."""
    return np.maximum(one, other) + np.maximum(rounding - np.abs(one - other), 0) ** 2 / (4 * rounding)
