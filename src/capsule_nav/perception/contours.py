"""Outlines in a view that could be a landmark's. An outline is an (n, 2) array of columns and rows."""

from functools import cache

import cv2
import numpy as np

from capsule_nav.vectors import Array

_BLUR = (9, 9)
_CANNY = 10, 20
_RIM = 5  # pixels: the blur carries the black around the cone this far in
_LEAST_AREA = 24.0
_MOST_OUTLINES = 20
_DARKER_BY = (0.3, 0.6, 0.9)  # than the surroundings, in log levels
_BLUER_BY = (0.06, 0.11, 0.17)
_SURROUNDINGS = np.ones((61, 61), np.uint8)
_STEPS = 64.0  # bytes for each log level, where a map is held in bytes


@cache
def disc(size: int, margin: float) -> Array:
    """1 within the cone of view, less a margin."""
    return (np.hypot(*(np.indices((size, size)) - (size - 1) / 2)) < size / 2 - margin).astype(np.uint8)


def edge_contours(image: Array) -> list[Array]:
    """The paper's contours: the outermost ones among Canny's edges of the blurred grey image."""
    edges = cv2.Canny(cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), _BLUR, 0), *_CANNY)
    return _traced(edges * disc(len(image), _RIM))


def largest_contour(image: Array) -> Array | None:
    """The paper's equation 6."""
    return max(edge_contours(image), key=cv2.contourArea, default=None)


def hu_distance(outline: Array, templates: list[Array]) -> float:
    """The paper's equation 7, to the most similar template. Lower is more alike."""
    return min(cv2.matchShapes(outline, template, cv2.CONTOURS_MATCH_I1, 0) for template in templates)


def log_levels(image: Array) -> Array:
    """In these, a change of light or exposure adds the same to every channel."""
    return cv2.log(cv2.GaussianBlur(image.astype(np.float32), (3, 3), 0) + 4)


def closed_outlines(image: Array, levels: Array) -> list[Array]:
    """Edge contours that close, and the borders of darker or bluer patches, which may run along the cone's rim."""
    inside = disc(len(image), 2)
    red = cv2.convertScaleAbs(levels[..., 2], alpha=_STEPS, beta=-_STEPS * np.log(4)) * inside
    darker = cv2.morphologyEx(red, cv2.MORPH_BLACKHAT, _SURROUNDINGS) * inside
    blueness = cv2.GaussianBlur(levels[..., 0] - levels[..., 2], (5, 5), 0)
    bluer = (blueness - _lowest_third(blueness)) * disc(len(image), 3)
    patches = [darker > _STEPS * step for step in _DARKER_BY] + [bluer > step for step in _BLUER_BY]
    # A patch that is large or at the cone's edge has no surroundings on every side, so the whole view stands in.
    patches.append((-levels[..., 2] - _lowest_third(-levels[..., 2])) * inside > _DARKER_BY[1])
    outlines = edge_contours(image) + [outline for patch in patches for outline in _traced(patch.view(np.uint8))]
    return sorted(outlines, key=_roundness, reverse=True)[:_MOST_OUTLINES]


def _lowest_third(values: Array) -> float:
    """The value that a third of the cone lies below."""
    sample = np.sort(values[::4, ::4][disc(len(values), 2)[::4, ::4] > 0])
    return float(sample[len(sample) // 3])


def _traced(mask: Array) -> list[Array]:
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    return [contour[:, 0] for contour in contours if len(contour) > 12 and cv2.contourArea(contour) >= _LEAST_AREA]


def _roundness(outline: Array) -> float:
    return cv2.contourArea(outline) / len(outline) ** 2
