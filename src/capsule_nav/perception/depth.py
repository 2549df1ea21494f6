"""Metric depth from the capsule's views."""

import numpy as np

from capsule_nav.optics import View, camera_model, in_cone
from capsule_nav.perception.depth_network import DEPTH_SIZE, SHIPPED_NETWORK, DepthNetwork
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array


class DepthEstimator:
    def __init__(self, rig: Rig) -> None:
        self.network = DepthNetwork(rig.camera.depth_network or SHIPPED_NETWORK)
        self.network.check_fit_to_scan(rig.camera.field_of_view)
        self._cone = in_cone(camera_model(rig).square(DEPTH_SIZE))
        self.sigma = np.full(self._cone.shape, 0.15, np.float32)

    def estimate(self, view: View) -> Array:
        return np.where(self._cone, self.network.predict(view.image), np.float32(np.nan))
