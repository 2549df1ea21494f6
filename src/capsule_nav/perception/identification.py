"""Landmarks in a single view: by the paper's method, and with contrast and depth as well."""

from dataclasses import dataclass

import numpy as np

from capsule_nav.perception.contours import closed_outlines, largest_contour, log_levels
from capsule_nav.perception.templates import Template, Templates
from capsule_nav.perception.traits import Patches
from capsule_nav.vectors import Array

FURTHEST = 0.12  # beyond this, depth is too poor to judge a size by
_LEAST_SEEN = 0.4  # of an outline
_LEAST_CONFIDENCE = 0.3
_SHAPE_WEIGHT = 0.15  # a slanted or cut outline is unlike any template, so shape only tips the balance
# A scan sweeps the fundus past the cone's edge, so a sliver must do. A piece of the pylorus could be the cardia's tip.
_CUT_DOUBT = {"fundus": 0.25, "antrum": 0.8}
# How far below and above its range a trait is one standard deviation out. Those of a size are in log units.
_TOLERANCES = {
    "darkness": (0.06, 0.12),
    "blueness": (0.03, 0.04),
    "greenness": (0.025, 0.025),
    "evenness": (0.12, np.inf),
    "sharpness": (0.08, np.inf),
    "length": (0.2, 0.25),
    "elongation": (np.inf, 0.25),
    "depth_step": (0.1, 0.08),
    "concavity": (0.25, np.inf),
}


@dataclass(frozen=True, slots=True)
class ShapeMatch:
    name: str
    outline: Array  # (n, 2) columns and rows of the view
    hu_distance: float
    confidence: float  # from 0 to 1


@dataclass(frozen=True, slots=True)
class Candidate:
    match: ShapeMatch
    centre: Array  # in the optical frame
    centre_sigma: float  # how far the outline's centre may lie from the landmark's


def identify_by_shape(image: Array, templates: Templates) -> ShapeMatch | None:
    """The paper's method alone: the landmark whose template is most like the largest contour, if it is like enough."""
    outline = largest_contour(image)
    if outline is None:
        return None
    matches = [
        ShapeMatch(name, outline, *template.shape_match(outline)) for name, template in templates.by_name.items()
    ]
    return min(
        (match for match in matches if match.confidence >= 0.5), key=lambda match: match.hu_distance, default=None
    )


def identify(image: Array, depth: Array, field_of_view: float, templates: Templates) -> list[Candidate]:
    """At most one candidate for each landmark."""
    levels = log_levels(image)
    outlines = closed_outlines(image, levels)
    if not outlines:
        return []
    patches = Patches(outlines, levels)
    centres = patches.measure(depth, field_of_view)
    usable = (patches.seen >= _LEAST_SEEN) & (np.linalg.norm(centres, axis=1) < FURTHEST)
    candidates = []
    for name, template in templates.by_name.items():
        likeness = np.where(usable, _likeness(patches, template, name), 0)
        best = int(likeness.argmax())
        distance, alike = template.shape_match(outlines[best])
        confidence = float(likeness[best]) * (1 - _SHAPE_WEIGHT * (1 - alike))
        if confidence >= _LEAST_CONFIDENCE:
            sigma = float(patches.traits["length"][best] * (0.08 + 0.6 * (1 - patches.seen[best])))
            candidates.append(Candidate(ShapeMatch(name, outlines[best], distance, confidence), centres[best], sigma))
    return candidates


def _likeness(patches: Patches, template: Template, name: str) -> Array:
    """1 for a whole outline with every trait in range."""
    misfit, seen = np.zeros(len(patches.seen)), patches.seen.clip(_LEAST_SEEN)
    for trait, (low, high) in template.ranges.items():
        values, (below, above) = patches.traits[trait], _TOLERANCES[trait]
        if trait in ("length", "elongation"):
            values, low, high = np.log(values + 1e-9), np.log(low), np.log(high)
        if trait == "darkness":
            above = max(above, 0.3 * high)  # the level inside a hole varies much with the angle of the light
        if trait == "length":
            low = low + 0.5 * np.log(seen)  # part of it may lie beyond the cone
        if trait == "elongation" and name == "fundus":
            high = high - np.log(seen)
        misfit += ((low - values).clip(0) / below) ** 2 + ((values - high).clip(0) / above) ** 2
    slack = 1 + template.examples**-0.5  # a few examples span less than the true range
    return np.nan_to_num(np.exp(-misfit / (2 * slack**2))) * seen ** _CUT_DOUBT[name]
