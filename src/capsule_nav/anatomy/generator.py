"""Seeded synthetic stomachs: a bent chain of ellipsoids with pouches, contraction rings, dents and lumps."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import trimesh
from scipy import ndimage
from scipy.interpolate import PchipInterpolator
from scipy.special import expit

from capsule_nav.anatomy.placement import place_on_bench
from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.anatomy.voxels import surface_of
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array, normalized

# Lengths here are those of a stomach of about a litre; the finished shape is scaled to its volume.
_PITCH = 0.0032
_MARGIN = 0.012
_ALONG = np.linspace(0, 1, 56)  # from the fundus to the pylorus
_NARROWEST = 0.0085  # radius, in the finished stomach
_MAX_SIZE = (0.21, 0.29, 0.115)  # on the bench


class _Chain(NamedTuple):
    """Ellipsoids that are round seen from above."""

    centres: Array
    radii: Array
    heights: Array  # half of each one's extent along z


def generate_stomach(seed: int, rig: Rig) -> Stomach:
    """A stomach of 400 to 1500 mL, lying flat on the bench. The same seed gives the same stomach."""
    rng = np.random.default_rng(seed)
    volume = rng.triangular(400e-6, 1000e-6, 1500e-6)
    while True:
        mesh = _draw_shape(rng, narrowest=_NARROWEST * np.cbrt(1e-3 / volume))
        # A horseshoe whose ends have grown together has a tunnel.
        if not mesh.is_watertight or mesh.euler_number != 2:
            continue
        hand = rng.choice([-1, 1])
        vertices = mesh.vertices * np.cbrt(volume / mesh.volume) * [hand, 1, 1]
        stomach = place_on_bench(Stomach.from_mesh(vertices, mesh.faces[:, ::hand]), rig)
        if (np.ptp(stomach.vertices, axis=0) <= _MAX_SIZE).all():
            return stomach


def _draw_shape(rng: np.random.Generator, narrowest: float) -> trimesh.Trimesh:
    tube = _draw_tube(rng)
    chains = [tube, *_draw_pouches(rng, tube)]
    centres, radii, heights = (np.concatenate(parts) for parts in zip(*chains, strict=True))
    reach = np.column_stack([radii, radii, heights]) + _MARGIN
    low, high = (centres - reach).min(axis=0), (centres + reach).max(axis=0)
    axes = [np.arange(start, stop, _PITCH, dtype=np.float32) for start, stop in zip(low, high, strict=True)]

    depth = _depth_inside(_Chain(centres, radii, heights), axes)
    depth += _draw_lumps(rng, depth.shape)
    depth -= reduce(np.maximum, [_draw_fold(rng, tube, axes) for _ in range(rng.integers(1, 4))])
    # Whatever lumps and folds have taken, a passage stays open from end to end and into every pouch.
    passage = np.full(len(centres), narrowest + 0.0005)
    depth = np.maximum(depth, _depth_inside(_Chain(centres, passage, passage), axes))
    return surface_of(ndimage.gaussian_filter(depth, 0.5), _PITCH)


def _draw_tube(rng: np.random.Generator) -> _Chain:
    """The lumen from fundus to pylorus. It curves towards +y, from a gentle J to a horseshoe."""
    stoutness = rng.uniform()
    length = (0.31 - 0.11 * stoutness) * rng.uniform(0.9, 1.1)
    fundus = rng.uniform(0.032, 0.044) + 0.013 * stoutness
    body = rng.uniform(0.026, 0.036) + 0.012 * stoutness
    antrum = rng.uniform(0.017, 0.032)
    knots = [0, 0.14, 0.32, 0.52, 0.72, 0.87, 1]
    girth = [rng.uniform(0.55, 1) * fundus, fundus, body, body, (body + antrum) / 2, antrum, rng.uniform(0.011, 0.021)]
    radii = PchipInterpolator(knots, girth * rng.uniform(0.85, 1.15, len(knots)))(_ALONG)
    flatness = PchipInterpolator([0, 0.35, 0.7, 1], rng.uniform([0.8, 0.6, 0.6, 0.85], 1.1))(_ALONG)

    # The bend at the fundus, the incisura, the hook of the antrum, and a steady curve between them.
    places, widths = rng.uniform([0.08, 0.42, 0.72], [0.25, 0.65, 0.88]), rng.uniform(0.015, 0.07, 3)
    bends = rng.uniform([-0.2, 0.3, -0.2], [1.4, 1.6, 1.4])
    yaw = expit((_ALONG[:, None] - places) / widths) @ bends + rng.uniform(0.1, 0.8) * _ALONG
    pitch = PchipInterpolator(np.linspace(0, 1, 5), rng.normal(0, [0.35, 0.2, 0.2, 0.35, 0.6]))(_ALONG)
    yaw -= yaw.mean()
    steps = np.column_stack([np.cos(yaw) * np.cos(pitch), np.sin(yaw) * np.cos(pitch), np.sin(pitch)])
    return _Chain(np.cumsum(steps, axis=0) * length / len(_ALONG), radii, radii * flatness)


def _draw_pouches(rng: np.random.Generator, tube: _Chain) -> list[_Chain]:
    """Broad bulges anywhere and, in most stomachs, the narrow funnel of the cardia on the lesser curvature."""
    pouches = []
    for _ in range(rng.integers(1, 5)):
        index = rng.integers(0, 48)
        direction = rng.normal(0, [1, 1, 0.6])
        radius = tube.radii[index] * rng.uniform(0.45, 0.75)
        pouches.append(_pouch(tube, index, direction, rng.uniform(0.004, 0.016), radius, radius))
    if rng.uniform() < 0.65:
        index = rng.integers(4, 16)
        inward = np.cross([0, 0, 1], normalized(tube.centres[index + 1] - tube.centres[index]))
        root, tip = tube.radii[index] * rng.uniform(0.4, 0.8), rng.uniform(0.009, 0.016)
        pouches.append(_pouch(tube, index, inward + rng.normal(0, 0.4, 3), rng.uniform(0.012, 0.038), root, tip))
    return pouches


def _pouch(tube: _Chain, index: np.integer, direction: Array, length: float, root: float, tip: float) -> _Chain:
    """A cone with a round tip that stands `length` out of the tube's wall."""
    direction = normalized(direction)
    wall = 1 / np.linalg.norm(direction / [tube.radii[index], tube.radii[index], tube.heights[index]])
    radii = np.linspace(root, tip, 10)
    return _Chain(tube.centres[index] + np.outer(np.linspace(0, wall + length - tip, 10), direction), radii, radii)


def _draw_lumps(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Smooth noise: the broad imprint of neighbouring organs, and finer wrinkles."""
    lumps = np.zeros(shape, np.float32)
    for width, height in ((0.013, rng.uniform(0.001, 0.0035)), (0.005, rng.uniform(0.0002, 0.0011))):
        noise = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), width / _PITCH, mode="wrap")
        lumps += noise * (height / noise.std())
    return lumps


def _draw_fold(rng: np.random.Generator, tube: _Chain, axes: list[Array]) -> Array:
    """How far a contraction ring, deeper on one side, cuts into the lumen."""
    index = rng.integers(12, 50)
    normal = normalized(normalized(tube.centres[index + 1] - tube.centres[index]) + rng.normal(0, 0.25, 3))
    radius = float(tube.radii[index])
    offsets = _offsets(axes, tube.centres[index] + 0.5 * radius * normalized(rng.normal(size=3)))
    across = sum(offset * float(part) for offset, part in zip(offsets, normal, strict=True))
    nearness = np.exp(-((sum(offset**2 for offset in offsets) / (1.5 * radius) ** 2) ** 2))
    return rng.uniform(0.05, 0.45) * radius * nearness * np.exp(-np.abs(across) / rng.uniform(0.004, 0.009))


def _depth_inside(chain: _Chain, axes: list[Array]) -> Array:
    """Roughly the distance inside the chain's wall at each grid point, and negative outside it."""
    depth = np.full([len(axis) for axis in axes], -_MARGIN, np.float32)
    for centre, radius, height in zip(chain.centres, chain.radii.tolist(), chain.heights.tolist(), strict=True):
        reach = max(radius, height) + _MARGIN
        box = tuple(slice(*np.searchsorted(a, [c - reach, c + reach])) for a, c in zip(axes, centre, strict=True))
        x, y, z = _offsets([axis[part] for axis, part in zip(axes, box, strict=True)], centre)
        np.maximum(depth[box], radius - np.sqrt(x**2 + y**2 + (z * (radius / height)) ** 2), out=depth[box])
    return depth


def _offsets(axes: list[Array], point: Array) -> tuple[Array, ...]:
    """Each grid point less `point`, as three arrays that broadcast."""
    return np.ix_(*(axis - float(coordinate) for axis, coordinate in zip(axes, point, strict=True)))
