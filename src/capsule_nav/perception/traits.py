"""What can be measured of outlines in one view: their contrast, and with depth their size and the wall's shape."""

import cv2
import numpy as np

from capsule_nav.optics import Pinhole
from capsule_nav.vectors import Array

IMAGE_TRAITS = (
    "darkness",  # how much lower the log of red is inside the outline than outside
    "blueness",  # how much higher the log of blue over red is
    "greenness",  # likewise for green
    "evenness",  # the contrast along the weakest part of the outline, as a share of the usual
    "sharpness",  # the share of the contrast that lies right at the outline
)
DEPTH_TRAITS = (
    "length",  # metres
    "elongation",  # length over width, on the wall
    "depth_step",  # how much deeper it is inside than outside, in log depth
    "concavity",  # how far the wall around bends towards the viewer's side, in radians
)
_POINTS = 32  # taken along each outline
_RIM = 4.5  # pixels from the cone's edge, within which an outline is taken to be cut off
_AROUND = 1.8  # how far out the wall around an outline is taken, in its radii
_DEPTH_SPREAD = 1.4  # depths along an outline that differ by more are those of another wall


class Patches:
    """Outlines of one view, measured together. Each trait has a value for each outline."""

    def __init__(self, outlines: list[Array], levels: Array) -> None:
        self._size = len(levels)
        rims = np.array([outline[np.arange(_POINTS) * len(outline) // _POINTS] for outline in outlines], np.float32)
        self._rims, self._centres = rims, rims.mean(axis=1, keepdims=True)
        along = np.roll(rims, 1, axis=1) - np.roll(rims, -1, axis=1)  # OpenCV traces outer borders anticlockwise
        self._outward = along[..., ::-1] * [1, -1] / (np.linalg.norm(along, axis=-1, keepdims=True) + 1e-6)
        half_widths = np.array([2 * cv2.contourArea(outline) / len(outline) for outline in outlines])
        self._reach = np.clip(0.4 * half_widths, 2.0, 7.0)[:, None, None]
        self._real = self._within(rims, _RIM) & self._within(rims + self._reach * self._outward, 1.5)
        self.seen = self._real.mean(axis=1)  # the share of each outline that is not the cone's edge

        step, narrow = self._across(levels, self._reach), self._across(levels, 0.45 * self._reach)
        blue, green, red = self._quantile(np.moveaxis(step, -1, 0), 0.5)
        usual = np.stack([blue, green, red], axis=-1)[:, None]
        weight = usual / ((usual**2).sum(axis=-1, keepdims=True) + 1e-9)
        evenness = self._quantile((step * weight).sum(axis=-1), 0.2)
        sharpness = self._quantile((narrow * weight).sum(axis=-1), 0.5)
        self.traits = dict(zip(IMAGE_TRAITS, (-red, blue - red, green - red, evenness, sharpness), strict=True))

    def measure(self, depth: Array, field_of_view: float) -> Array:
        """Adds the traits that need depth, and gives the outlines' centres in the optical frame."""
        model = Pinhole(self._size, self._size, field_of_view)
        middle, last = (self._size - 1) / 2, self._size / 2 * (1 - 3 / len(depth))
        depth = np.where((depth > 0) & (depth < 1), depth, np.nan).astype(np.float32)
        step = 2 * self._reach * self._outward
        around = self._centres + _AROUND * (self._rims - self._centres)
        pixels = np.stack([self._rims, self._rims - step / 2, self._rims + step, around])
        # Depth is unknown beyond the cone, so points at its edge take that of a point just within.
        inwards = last / np.maximum(np.linalg.norm(pixels - middle, axis=-1, keepdims=True), last)
        rim, inner, outer, far = _sample(
            depth, (pixels - middle) * inwards * len(depth) / self._size + (len(depth) - 1) / 2
        )

        usual = self._quantile(rim, 0.5)[:, None]
        rims = model.rays_through(self._rims) * np.clip(rim, usual / _DEPTH_SPREAD, usual * _DEPTH_SPREAD)[..., None]
        centres = rims.mean(axis=1)
        offsets = np.nan_to_num(rims - centres[:, None])
        spreads, axes = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets / _POINTS)
        normals = axes[..., 0] * -np.sign((axes[..., 0] * centres).sum(axis=-1, keepdims=True))
        onward = model.rays_through(around) * far[..., None] - rims
        rise = (onward * normals[:, None]).sum(axis=-1) / (np.linalg.norm(onward, axis=-1) + 1e-9)
        _, width, length = np.sqrt(8 * spreads.clip(0)).T  # an ellipse's axes, from the variances of its outline
        values = (
            length,
            length / (width + 1e-6),
            self._quantile(np.log(inner / outer), 0.5),
            np.arcsin(self._quantile(rise, 0.5)),
        )
        self.traits |= dict(zip(DEPTH_TRAITS, values, strict=True))
        return centres

    def _within(self, pixels: Array, margin: float) -> Array:
        return np.linalg.norm(pixels - (self._size - 1) / 2, axis=-1) < self._size / 2 - margin

    def _across(self, levels: Array, reach: Array) -> Array:
        """Inside less outside."""
        inside, outside = _sample(
            levels, np.stack([self._rims - reach * self._outward, self._rims + reach * self._outward])
        )
        return inside - outside

    def _quantile(self, values: Array, share: float) -> Array:
        """Over the last axis, of the points that are not on the cone's edge."""
        ordered = np.sort(np.where(self._real, values, np.inf), axis=-1)
        chosen = ordered[..., np.arange(len(self.seen)), (share * _POINTS * self.seen).astype(int)]
        return np.where(self.seen > 0, chosen, np.nan)


def _sample(image: Array, pixels: Array) -> Array:
    """Interpolated at (..., points, 2) columns and rows."""
    places = pixels.reshape(-1, _POINTS, 2).astype(np.float32)
    values = cv2.remap(image, places[..., 0], places[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return values.reshape(*pixels.shape[:-1], *image.shape[2:])
