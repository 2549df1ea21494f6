"""Gazebo's pictures, through the twin's sensor: its exposure, noise, round field of view and occlusions."""

import numpy as np

from capsule_nav.optics import in_cone
from capsule_nav.sim.camera import SimulatedCamera
from capsule_nav.vectors import Array

UNIT_LAMP = 0.02**2  # gives a white wall at 20 mm a radiance of 1, as the twin's LEDs do
LAMP_RANGE = (UNIT_LAMP / 100, UNIT_LAMP * 100)
LEVEL = 0.08  # that the lamp holds Gazebo's eight bits at, low enough for the next frame to be brighter

_CODES = np.arange(256, dtype=np.float32) / 255
_LINEAR = np.where(_CODES <= 0.04045, _CODES / 12.92, ((_CODES + 0.055) / 1.055) ** 2.4)  # from sRGB


class Developer:
    """Gazebo renders the square around the field of view."""

    def __init__(self, camera: SimulatedCamera) -> None:
        self._camera, self.lamp = camera, UNIT_LAMP
        height, width = camera.model.height, camera.model.width
        side, (rows, columns) = min(height, width), np.nonzero(in_cone(camera.model))
        in_square = rows - (height - side) // 2, columns - (width - side) // 2
        self._sources = np.ravel_multi_index(in_square, (side, side), mode="clip")

    def develop(self, rgb: Array, time: float) -> Array:
        """The frame for what Gazebo rendered under `lamp`, which is then set for the next."""
        linear = _LINEAR[rgb.reshape(-1, 3)[self._sources, ::-1]]
        radiance = np.ascontiguousarray(linear * np.float32(UNIT_LAMP / self.lamp))
        level = float(np.sqrt(linear[::16]).mean()) ** 2
        self.lamp = float(np.clip(self.lamp * LEVEL / max(level, 1e-4), *LAMP_RANGE))
        return self._camera.picture(radiance, time)
