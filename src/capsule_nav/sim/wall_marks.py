"""What stands out on the wall: the two landmarks, things that could be taken for them, bubbles and markers."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.settings.rig import Disturbances
from capsule_nav.vectors import Array, normalized

EXTENT = 1.8  # a mark's profile runs this many outline radii from its centre
TINT, PAINT, SLOPE, VEINS, GLOSS = 0, 3, 6, 7, 8  # a profile's columns
_OUT = np.linspace(0, EXTENT, 48)
_AROUND = np.linspace(-np.pi, np.pi, 65)
_MARKER_COLOURS = np.array([[0.6, 0.12, 0.03], [0.08, 0.45, 0.05], [0.04, 0.7, 0.8], [0.8, 0.8, 0.8]])
_TISSUE_PAINTS = (np.array([0.03, 0.03, 0.75]), None, np.array([0.6, 0.12, 0.03]))  # by region: red, none and blue

Look = tuple[Array, Array]  # an outline and a profile


class Marks(NamedTuple):
    """The fundus comes last but one and the pylorus last, so that nothing is painted over them."""

    centres: Array
    reach: Array  # beyond this distance a mark changes nothing
    axes: Array  # (marks, 6): two directions along the wall
    outlines: Array  # (marks, angles): distance from the centre, from -π to π about it
    profiles: Array  # (marks, steps, 9): what the mark does to the wall, from its centre outwards

    def chosen(self, which: Array) -> "Marks":
        return Marks(*(part[which] for part in self))


def draw_marks(
    stomach: Stomach, normals: Array, disturbances: Disturbances, lumps: Array, rng: np.random.Generator
) -> Marks:
    """`normals` are those of the stomach's vertices, and `lumps` the faces that bear a marker of tissue."""
    kinds = [_mucus] * rng.integers(3, 9) + [_erosion] * rng.integers(1, 6) + [_clot] * rng.integers(0, 4)
    kinds += [_marker] * disturbances.markers + [_bubble] * disturbances.bubbles
    cardia = np.argsort(np.abs(stomach.progress - rng.uniform(0.18, 0.32)))[rng.integers(len(normals) // 50 + 1)]
    ends = stomach.progress.argmin(), stomach.progress.argmax()
    places = np.r_[rng.integers(len(normals), size=len(kinds)), stomach.faces[lumps, 0], cardia, ends]
    kinds += [partial(_lump, _TISSUE_PAINTS[region]) for region in stomach.face_regions[lumps]]
    looks = [kind(rng) for kind in (*kinds, _cardia, _fundus, _pylorus)]
    outlines, profiles = (np.array(part) for part in zip(*looks, strict=True))
    first = normalized(np.cross(normals[places], rng.normal(size=(len(places), 3))))
    axes = np.hstack([first, np.cross(normals[places], first)])
    return Marks(stomach.vertices[places], EXTENT * outlines.max(axis=1), axes, outlines, profiles)


def _outline(rng: np.random.Generator, length: float, elongation: float, raggedness: float) -> Array:
    ellipse = length / 2 / np.hypot(np.cos(_AROUND), elongation * np.sin(_AROUND))
    lobes = np.arange(3, 8)[:, None]
    waves = rng.normal(0, raggedness * 3 / lobes) * np.cos(lobes * _AROUND + rng.uniform(0, 2 * np.pi, lobes.shape))
    return ellipse * np.exp(waves.sum(axis=0))


def _within(radius: float, softness: float) -> Array:
    return expit((radius - _OUT) / softness)


def _profile(share: Array, tint: Array | float, paint: Array | float = 0.0) -> Array:
    """Where `share` is 1, the wall's colour becomes colour · tint + paint."""
    profile = np.zeros((len(_OUT), 9))
    profile[:, TINT:PAINT] = 1 + share[:, None] * (tint - 1)
    profile[:, PAINT:SLOPE] = share[:, None] * paint
    return profile


def _opening(rng: np.random.Generator) -> Array:
    """A dark hole within a raised, paler rim."""
    hole = _within(1, rng.uniform(0.025, 0.06))
    profile = _profile(hole, rng.uniform(0.04, 0.2) * np.array([0.7, 0.7, 1]))
    rim = np.exp(-(((_OUT - 1.25) / 0.22) ** 2))
    profile[:, TINT:PAINT] *= 1 + rng.uniform(0.05, 0.3) * rim[:, None]
    profile[:, SLOPE] = rng.uniform(0.05, 0.15) * np.gradient(rim, _OUT)
    profile[:, GLOSS] = -hole
    return profile


def _pylorus(rng: np.random.Generator) -> Look:
    star = 1 + rng.uniform(0, 0.14) * np.cos(rng.integers(5, 8) * _AROUND)
    return _outline(rng, rng.uniform(0.008, 0.014), rng.uniform(1, 1.25), 0.02) * star, _opening(rng)


def _cardia(rng: np.random.Generator) -> Look:
    return _outline(rng, rng.uniform(0.011, 0.018), rng.uniform(3.5, 6), 0.04), _opening(rng)


def _fundus(rng: np.random.Generator) -> Look:
    patch = _within(1, rng.uniform(0.025, 0.06))
    profile = _profile(
        patch, rng.uniform(0.45, 0.7) * np.array([rng.uniform(1.15, 1.55), rng.uniform(0.95, 1.1), 0.85])
    )
    profile[:, VEINS] = rng.uniform(0.4, 0.9) * patch
    return _outline(rng, rng.uniform(0.02, 0.028), rng.uniform(1.25, 1.7), 0.05), profile


def _mucus(rng: np.random.Generator) -> Look:
    """From white to stained with bile."""
    film, bile = rng.uniform(0.2, 0.6) * _within(1, rng.uniform(0.04, 0.15)), rng.uniform()
    profile = _profile(film, 0.0, (1 - bile) * np.array([0.6, 0.7, 0.75]) + bile * np.array([0.05, 0.38, 0.48]))
    profile[:, GLOSS] = film
    return _outline(rng, rng.uniform(0.008, 0.026), rng.uniform(1, 2.2), 0.1), profile


def _erosion(rng: np.random.Generator) -> Look:
    """A red halo about a pale base."""
    profile = _profile(_within(1, 0.1), rng.uniform([0.35, 0.3, 0.8], [0.6, 0.55, 1.0]))
    profile[:, PAINT:SLOPE] = np.outer(_within(rng.uniform(0, 0.55), 0.05), [0.25, 0.35, 0.15])
    return _outline(rng, rng.uniform(0.005, 0.014), rng.uniform(1, 1.8), 0.07), profile


def _clot(rng: np.random.Generator) -> Look:
    profile = _profile(_within(1, 0.07), rng.uniform(0.15, 0.4) * np.array([0.5, 0.6, 1]))
    return _outline(rng, rng.uniform(0.002, 0.005), rng.uniform(1, 1.8), 0.08), profile


def _marker(rng: np.random.Generator) -> Look:
    return _outline(rng, 0.005, 1, 0), _profile(_within(1, 0.02), 0.1, rng.choice(_MARKER_COLOURS))


def _lump(paint: Array | None, rng: np.random.Generator) -> Look:
    dome = _within(1, 0.04)
    profile = _profile(dome, 1.25) if paint is None else _profile(dome, 0.1, paint)
    profile[:, SLOPE] = -0.6 * _OUT * dome
    return _outline(rng, 0.008, rng.uniform(1, 1.4), 0.05), profile


def _bubble(rng: np.random.Generator) -> Look:
    dome = _within(1, 0.02)
    profile = _profile(np.exp(-(((_OUT - 0.92) / 0.1) ** 2)), 0.6, 0.35)
    profile[:, SLOPE], profile[:, GLOSS] = -1.2 * _OUT * dome, 6 * dome
    return _outline(rng, rng.uniform(0.0015, 0.006), 1, 0), profile
