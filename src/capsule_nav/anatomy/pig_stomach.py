"""An excised pig's stomach, blown up with air, at the size of the paper's."""

import numpy as np
import trimesh
from scipy.interpolate import PchipInterpolator

from capsule_nav.anatomy.placement import place_on_bench
from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.settings.rig import Rig

LENGTH, WIDTH = 0.312, 0.14

# From the fundus to the pylorus: the share of the greatest girth, and how far the middle line bows, in widths.
_GIRTH = PchipInterpolator([0, 0.15, 0.35, 0.55, 0.72, 0.86, 1], [0.85, 0.95, 1.0, 0.85, 0.55, 0.47, 0.4])
_BOW = PchipInterpolator([0, 0.4, 0.7, 1], [0.06, 0.0, 0.04, 0.3])
_FUNDUS_CAP, _ANTRUM_CAP = 0.19, 0.08  # the rounded ends, as shares of the length
_SAG = 0.5  # narrow parts hang this share of the way from the middle's height to the table
_RINGS, _SECTIONS = 110, 80


def pig_stomach(rig: Rig, depth: float) -> Stomach:
    """A bowed, tapering bag that lies on the bench, `depth` high. The paper gives no depth."""
    along = (1 - np.cos(np.linspace(0, np.pi, _RINGS))) / 2
    into_cap = np.maximum(np.maximum(1 - along / _FUNDUS_CAP, 1 - (1 - along) / _ANTRUM_CAP), 0.0)
    profile = np.column_stack([_GIRTH(along) * np.sqrt(1 - into_cap**2) / 2, along])
    tube = trimesh.creation.revolve(profile, sections=_SECTIONS)
    up, across, along = tube.vertices.T
    shape = np.column_stack([across + _BOW(along), along, up - _SAG * (1 - _GIRTH(along)) / 2])
    vertices = shape / np.ptp(shape, axis=0) * [WIDTH, LENGTH, depth]
    return place_on_bench(Stomach.from_mesh(vertices, tube.faces), rig, lay_flat=False)
