"""The camera's model, which the twin renders through and perception measures through.

The optical frame is that of REP 103: z ahead, x right, y down. Depth is the z coordinate in metres.
"""

import math
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array, as_vec, cross, normalized, unit

OPTICAL_TO_CAPSULE = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])
VIEW_SIZE = 144  # perception works on a square of this many pixels, whatever the camera's resolution


@dataclass(frozen=True)
class Pinhole:
    """Square pixels about the frame's middle. The cone of view is the largest circle that fits the frame."""

    width: int
    height: int
    field_of_view: float

    @property
    def focal(self) -> float:
        return min(self.width, self.height) / 2 / math.tan(self.field_of_view / 2)

    @property
    def matrix(self) -> Array:
        return np.array([[self.focal, 0, (self.width - 1) / 2], [0, self.focal, (self.height - 1) / 2], [0, 0, 1]])

    def square(self, size: int) -> "Pinhole":
        return Pinhole(size, size, self.field_of_view)

    def rays_through(self, pixels: Array) -> Array:
        """From (..., 2) columns and rows to (..., 3) directions with z = 1."""
        across = (pixels - self.matrix[:2, 2]) / self.focal
        return np.concatenate([across, np.ones_like(across[..., :1])], axis=-1)


def camera_model(rig: Rig) -> Pinhole:
    return Pinhole(rig.camera.width, rig.camera.height, rig.camera.field_of_view)


@cache
def pixel_rays(model: Pinhole) -> Array:
    """(height, width, 3)."""
    return model.rays_through(np.moveaxis(np.indices((model.height, model.width))[::-1], 0, -1))


@cache
def in_cone(model: Pinhole) -> Array:
    """(height, width): which pixels lie within the field of view."""
    return normalized(pixel_rays(model))[..., 2] >= math.cos(model.field_of_view / 2)


def square_image(image: Array, size: int = VIEW_SIZE) -> Array:
    """The square around the cone of view, at this size."""
    height, width = image.shape[:2]
    side = min(height, width)
    square = image[(height - side) // 2 :, (width - side) // 2 :][:side, :side]
    return cv2.resize(square, (size, size), interpolation=cv2.INTER_AREA if side > size else cv2.INTER_LINEAR)


@dataclass(frozen=True, slots=True)
class LensPose:
    position: Array  # in the base frame
    rotation: Array  # (3, 3) optical to base

    def to_base(self, points: Array) -> Array:
        return points @ self.rotation.T + self.position

    def to_optical(self, points: Array) -> Array:
        return (points - self.position) @ self.rotation


def lens_pose(rig: Rig, centre: Array, rotation: Array) -> LensPose:
    """From the capsule's centre and its rotation, capsule to base."""
    return LensPose(centre + rig.capsule.half_length * rotation[:, 0], rotation @ OPTICAL_TO_CAPSULE)


def lens_facing(rig: Rig, centre: Array, heading: Array, up: Array) -> LensPose:
    """From the capsule's centre, its camera axis and roughly its z axis, of any length."""
    ahead = unit(as_vec(heading))
    left = unit(cross(as_vec(up), ahead))
    return lens_pose(rig, centre, np.array([ahead, left, cross(ahead, left)]).T)


@dataclass(frozen=True, slots=True)
class View:
    """A usable frame as perception works on it, with the estimated pose that it was taken from."""

    time: float
    image: Array  # from `square_image`
    lens: LensPose
    roll_sigma: float  # the pose's uncertainty about the optical axis
