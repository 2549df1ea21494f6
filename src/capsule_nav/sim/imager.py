"""The simulated image sensor: automatic exposure, noise, gamma, and whatever covers the lens."""

import math

import numpy as np

from capsule_nav.jit import kernel
from capsule_nav.optics import camera_model, in_cone, pixel_rays
from capsule_nav.settings.rig import Rig
from capsule_nav.sim.appearance import Sensor
from capsule_nav.vectors import Array

_MAX_GAIN = 60.0
_METERED_PIXELS = 1000
_GRAIN_SHIFTS = 2**17
_DEBRIS = np.array([0.02, 0.09, 0.14])  # the radiance of what covers the lens


class Imager:
    def __init__(self, rig: Rig, rng: np.random.Generator) -> None:
        self._model, self._occlusions = camera_model(rig), rig.disturbances.occlusions
        self.pixels = np.flatnonzero(in_cone(self._model))  # of the flattened frame
        self.rays = pixel_rays(self._model).reshape(-1, 3)[self.pixels].astype(np.float32)
        self._grain = rng.standard_normal(self.rays.size + _GRAIN_SHIFTS, np.float32)
        self.reset_exposure()

    def reset_exposure(self) -> None:
        self._gain, self._exposed_at = 1.0, -math.inf

    def picture(self, radiance: Array, time: float, sensor: Sensor, rng: np.random.Generator) -> Array:
        """From the linear BGR float32 radiance at `pixels`, in which a white wall 20 mm away is about 1."""
        if any(start <= time < start + duration for start, duration in self._occlusions):
            glow = np.exp(0.3 * self.rays[:, 0] - 0.3 * self.rays[:, 1] ** 2)
            radiance = np.outer(glow, _DEBRIS).astype(np.float32)
        # Metering the root keeps a patch of near wall from blacking out the rest.
        level = float(np.sqrt(radiance[:: len(radiance) // _METERED_PIXELS].clip(0)).mean()) ** 2
        wanted = sensor.target / max(level, sensor.target / _MAX_GAIN)
        lag = math.exp(-abs(time - self._exposed_at) / sensor.settling)
        self._gain, self._exposed_at = wanted ** (1 - lag) * self._gain**lag, time
        image = np.zeros((self._model.height, self._model.width, 3), np.uint8)
        grain = self._grain[rng.integers(_GRAIN_SHIFTS) :]
        _develop(radiance, self._gain, sensor, grain, self.pixels, image.reshape(-1, 3))
        return image


@kernel
def _develop(radiance: Array, gain: float, sensor: Sensor, grain: Array, pixels: Array, image: Array) -> None:
    # The gamma curve is tabled over the exposure's root, in which shot noise is even.
    curve = np.rint(255 * np.linspace(0, 1, 1024) ** (2 / sensor.gamma)).astype(np.uint8)
    for i in range(len(pixels)):
        for channel in range(3):
            root = math.sqrt(max(gain * radiance[i, channel], 0.0)) + 0.5 * sensor.noise * grain[3 * i + channel]
            image[pixels[i], channel] = curve[round(min(max(root, 0.0), 1.0) * (len(curve) - 1))]
