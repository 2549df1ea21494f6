"""The operator's steering as a reference, kept off the wall, above the hover floor and within the speed limits."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from capsule_nav.planning.path import load_shares
from capsule_nav.planning.scene import Scene
from capsule_nav.planning.viewpoints import make_room
from capsule_nav.reference import PARKED, PITCH, STEP, YAW, Reference
from capsule_nav.vectors import Array, as_vec

SMOOTHING = np.hanning(42)[1:-1] ** 2  # over 0.8 s, as the joints follow the path's fourth derivative
PACE = 0.7  # of the planner's speed limits


class ManualFlight:
    def __init__(self, scene: Scene, reference: Reference) -> None:
        """Takes over from a reference that has come to rest."""
        self._scene, self._targets = scene, np.tile(reference.samples[-1], (len(SMOOTHING), 1))

    def steered(self, reference: Reference, start: float, rates: Array) -> Reference:
        """One more control period at these rates of x, y, z, yaw and pitch. The reference then comes to rest."""
        before = reference.between(start - 0.5, start)
        for _ in range(steps := max(round(self._scene.rig.loop.period / STEP), 1)):
            self._targets = np.vstack([self._targets, self._next_target(rates)])
        targets, self._targets = self._targets[1:], self._targets[steps:]
        windows = sliding_window_view(np.pad(targets, ((0, len(SMOOTHING)), (0, 0)), "edge"), len(SMOOTHING), axis=0)
        return before.then(windows @ SMOOTHING / SMOOTHING.sum())

    def _next_target(self, rates: Array) -> Array:
        limits, last = self._scene.limits, self._targets[-1]
        load = load_shares(limits, last[None], rates[None])[0] / PACE
        target = last.copy()
        target[:PARKED] += STEP * rates / max(load, 1.0) if np.isfinite(load) else 0.0
        target[YAW] = np.clip(target[YAW], limits.yaw_middle - limits.yaw_range, limits.yaw_middle + limits.yaw_range)
        target[PITCH] = np.clip(target[PITCH], -limits.pitch, limits.pitch)
        target[:3], fits = make_room(self._scene.wall, limits, as_vec(target), target[YAW], target[PITCH])
        return target if fits else last
