"""The paper's localisation disturbance: uniform noise on each frame's pose."""

import numpy as np

from capsule_nav.settings.rig import Rig
from capsule_nav.signals import PoseFix
from capsule_nav.vectors import normalized


class PoseNoise:
    def __init__(self, rig: Rig, seed: int) -> None:
        self._bounds = np.repeat([rig.disturbances.position_noise, rig.disturbances.heading_noise], 3)
        self._rng = np.random.default_rng([seed, 1])

    def __call__(self, fix: PoseFix) -> PoseFix:
        """The fix with the noise added. It states its new uncertainty, as any fix does."""
        if not self._bounds[0] and not self._bounds[3]:
            return fix
        noise = self._rng.uniform(-self._bounds, self._bounds)
        covariance = fix.covariance + np.diag([0, 0, 0, *self._bounds[3:] ** 2 / 3])
        heading = normalized(fix.heading + noise[3:])
        return PoseFix(fix.time, fix.position + noise[:3], heading, covariance, self._bounds[0])
