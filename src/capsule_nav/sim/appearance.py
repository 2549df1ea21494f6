"""What differs from one run's pictures to the next: the mucosa, the light and the sensor. Colours are linear BGR."""

from typing import NamedTuple

import numpy as np

from capsule_nav.vectors import Vec, as_vec


class Tissue(NamedTuple):
    colour: Vec
    antrum_colour: Vec
    vessel_tint: Vec
    origin: Vec  # where in the noise table this stomach lies
    # Sizes are those of a cell of the noise table, about a tenth of the pattern's wavelength.
    fold_size: float
    mottle_size: float
    vessel_size: float
    pit_size: float
    fold_slope: float
    mottle: float
    vessels: float
    pits: float
    roughness: float


class Light(NamedTuple):
    power: Vec
    attenuation: Vec  # per metre
    ring_radius: float  # of the four LEDs, about the optical axis
    setback: float  # of the LEDs, behind the lens
    beam: float  # 0 shines evenly, 1 falls off as the cosine
    bounce: float  # light scattered back by the rest of the wall
    gloss: float
    shininess: float
    vignetting: float  # about the share lost at 45° off the axis


class Sensor(NamedTuple):
    target: float  # the mean linear level that the automatic exposure aims for
    settling: float  # its time constant
    gamma: float
    noise: float  # at full scale, as a share of it


class Appearance(NamedTuple):
    tissue: Tissue
    light: Light
    sensor: Sensor


def draw_appearance(rng: np.random.Generator, in_water: bool) -> Appearance:
    red, green = rng.uniform(0.55, 0.85), rng.uniform(0.27, 0.48)
    colour = red * np.array([green * rng.uniform(0.55, 0.95), green, 1.0])
    tissue = Tissue(
        as_vec(colour),
        as_vec(colour * (1 + rng.uniform(0.3, 1) * np.array([0.35, 0.4, 0.1]))),
        as_vec(rng.uniform([0.4, 0.3, 0.7], [0.6, 0.45, 0.9])),
        as_vec(rng.uniform(0, 4096, 3) + 1e6),
        *(np.array([1.4e-3, 1.5e-3, 0.65e-3, 0.09e-3]) * rng.uniform(0.85, 1.15, 4)).tolist(),
        *rng.uniform([0.55, 0.03, 0.5, 0.04, 0.05], [1.1, 0.09, 1.0, 0.09, 0.13]).tolist(),
    )
    murk = rng.uniform(0.5, 5) + np.array([rng.uniform(0, 3), 0, rng.uniform(0.3, 2)])
    light = Light(
        as_vec(rng.uniform(0.5, 2) * rng.uniform(0.88, 1.12, 3)),
        as_vec(murk * in_water),
        ring_radius=rng.uniform(0.0035, 0.0045),
        setback=rng.uniform(0.002, 0.003),
        beam=rng.uniform(0.2, 1.0),
        bounce=rng.uniform(0.05, 0.3),
        gloss=rng.uniform(0.15, 0.7) * (1 if in_water else 3),  # a wet wall reflects far more against air
        shininess=rng.uniform(150, 500),
        vignetting=rng.uniform(0.1, 0.45),
    )
    return Appearance(tissue, light, Sensor(*rng.uniform([0.13, 0.04, 1.8, 0.006], [0.3, 0.1, 2.4, 0.02]).tolist()))
