"""Tells frames that show nothing from those that show the wall."""

import zlib

import cv2
import numpy as np

from capsule_nav.optics import VIEW_SIZE, camera_model, in_cone, square_image
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import CameraFrame
from capsule_nav.vectors import Array

_SIZE = 48  # of the thumbnail that is judged
_BLACK, _WHITE = 20, 240
_SPOILT_SHARE = 0.9  # of the pixels
_STATIC = 25.0  # the mean step between neighbouring pixels; random bytes give 85
_FILLED_SHARE = 0.15
_LEAST_DETAIL = 0.004  # as a share of the brightness


class FrameCheck:
    """One for each stream of frames, since it remembers the last."""

    def __init__(self, rig: Rig) -> None:
        model = camera_model(rig)
        self._shape = model.height, model.width
        self._side = min(*self._shape, VIEW_SIZE)
        cone = in_cone(model.square(_SIZE)).astype(np.uint8)
        self._inner = np.flatnonzero(cv2.erode(cone, np.ones((9, 9), np.uint8), borderValue=0))
        self._last_checksum = -1

    def trouble(self, frame: CameraFrame) -> str | None:
        """One of corrupt, wrong-size, dark, white, frozen and occluded, or None for a usable frame."""
        image = frame.image
        if not isinstance(image, np.ndarray) or image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            return "corrupt"
        if image.shape[:2] != self._shape:
            return "wrong-size"
        view = square_image(image, self._side)
        checksum = zlib.crc32(view.data)
        repeated, self._last_checksum = checksum == self._last_checksum, checksum
        thumbnail = square_image(view, _SIZE)
        blue, green, red = thumbnail.reshape(-1, 3)[self._inner].T
        if (np.maximum(np.maximum(blue, green), red) < _BLACK).mean() > _SPOILT_SHARE:
            return "dark"
        if (green > _WHITE).mean() > _SPOILT_SHARE:
            return "white"
        if _is_static(view) or _is_cut_short(blue, green, red):
            return "corrupt"
        if repeated:
            return "frozen"
        return "occluded" if self._detail(thumbnail) < _LEAST_DETAIL else None

    def _detail(self, thumbnail: Array) -> float:
        """Even wall that touches the dome shows its pits. What lies on the lens is out of focus."""
        level = np.log(cv2.cvtColor(thumbnail.astype(np.float32), cv2.COLOR_BGR2GRAY) + _BLACK)
        band = cv2.GaussianBlur(level, (5, 5), 1) - cv2.blur(level, (7, 7))
        return float(band.ravel()[self._inner].std())


def _is_static(view: Array) -> bool:
    return cv2.norm(view[1::2], view[:-1:2], cv2.NORM_L1) > _STATIC * view[1::2].size


def _is_cut_short(blue: Array, green: Array, red: Array) -> bool:
    """Decoders fill the rest of a frame that ends early with plain grey or green."""
    tail = slice(-int(_FILLED_SHARE * len(red)), None)
    plain = all(np.ptp(channel[tail]) == 0 for channel in (blue, green, red))
    return plain and _BLACK < green[-1] < _WHITE and bool(red[-1] <= green[-1])
