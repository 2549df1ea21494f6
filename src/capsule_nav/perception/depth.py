"""Metric depth from the capsule's views: the network gives the shape, and parallax gives the scale."""

import math
from collections import deque

import numpy as np

from capsule_nav.optics import LensPose, View, camera_model, in_cone, pixel_rays
from capsule_nav.perception.depth_network import DEPTH_SIZE, SHIPPED_NETWORK, DepthNetwork
from capsule_nav.perception.matching import NEAREST, texture
from capsule_nav.perception.parallax import SHAPE_SIGMA, SIZES, UNKNOWN_SIGMA, Belief, Parallax, Sight
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array

LIMITS = (0.0005, 0.3)  # of any depth in a stomach
GAIN_RATE = 0.05  # how fast the lasting part of the network's error of scale is learned
CARRYING_SIGMA = 0.02  # what a scale loses when it is handed from one view to the next
KEPT, KEPT_APART, KEPT_FOR = 6, 0.001, 10.0  # earlier views: how many, metres between them, and seconds
JITTER = 0.0003  # what a capsule at rest may seem to move
PARTNERS, BEST_PARALLAX = 2, 0.25  # how many of them are matched, and the baseline over depth that is aimed for


class DepthEstimator:
    """Takes the views of one flight, in order."""

    def __init__(self, rig: Rig) -> None:
        self.network = DepthNetwork(rig.camera.depth_network or SHIPPED_NETWORK)
        self.network.check_fit_to_scan(rig.camera.field_of_view)
        self._model = camera_model(rig).square(DEPTH_SIZE)
        self._cone, self._parallax = in_cone(self._model), Parallax(self._model)
        self._sights: deque[Sight] = deque(maxlen=KEPT)
        self._wall = np.empty((0, 3))  # points of the last estimate, in the base frame
        self._gain, self._scale_sigma = 0.0, UNKNOWN_SIGMA
        self.sigma = np.full(self._cone.shape, UNKNOWN_SIGMA, np.float32)  # of the last estimate, as a share of it

    def estimate(self, view: View) -> Array:
        """(DEPTH_SIZE, DEPTH_SIZE) float32 depth along the optical axis in metres, NaN outside the cone."""
        guess = np.nan_to_num(self.network.predict(view.image)).clip(*LIMITS)
        present = Sight(view.time, view.lens, [texture(view.image, size) for size in SIZES])
        scale = self._expected_scale(guess, view.lens)
        correction, self._scale_sigma = np.full_like(guess, scale.mean), scale.sigma
        if partners := self._partners(present, self._points(guess * math.exp(scale.mean), view.lens)):
            correction, self._scale_sigma = self._parallax.correction(guess, present, partners, scale)
        if self._scale_sigma < SHAPE_SIGMA:
            self._gain += GAIN_RATE * (float(correction[self._cone].mean()) - self._gain)
        if not self._sights or math.dist(self._sights[-1].lens.position, view.lens.position) > KEPT_APART:
            self._sights.append(present)
        depth = (guess * np.exp(correction)).clip(*LIMITS)
        self._wall = self._points(depth, view.lens)
        self.sigma = np.full_like(depth, math.hypot(self._scale_sigma, SHAPE_SIGMA / 2))
        return np.where(self._cone, depth, np.float32(np.nan))

    def _points(self, depth: Array, lens: LensPose) -> Array:
        return lens.to_base((pixel_rays(self._model) * depth[..., None])[::2, ::2][self._cone[::2, ::2]])

    def _seen(self, points: Array, lens: LensPose) -> Array:
        """Those within the cone, in the optical frame."""
        ahead = lens.to_optical(points)
        return ahead[ahead[:, 2] > np.linalg.norm(ahead, axis=1) * math.cos(self._model.field_of_view / 2) + NEAREST]

    def _expected_scale(self, guess: Array, lens: LensPose) -> Belief:
        """From the wall that the last view showed, or else from what the network has needed lately."""
        seen = self._seen(self._wall, lens)
        if len(seen) <= len(self._wall) / 10:
            return Belief(self._gain, UNKNOWN_SIGMA)
        columns, rows = np.rint(seen @ self._model.matrix[:2].T / seen[:, 2:]).astype(int).clip(0, DEPTH_SIZE - 1).T
        low, middle, high = np.percentile(np.log(seen[:, 2] / guess[rows, columns]), [25, 50, 75])
        sigma = math.hypot(self._scale_sigma, CARRYING_SIGMA, high - low)
        return Belief(float(middle), sigma) if sigma < UNKNOWN_SIGMA else Belief(self._gain, UNKNOWN_SIGMA)

    def _partners(self, present: Sight, wall: Array) -> list[Sight]:
        """The earlier views that saw most of this wall from a useful distance aside, the best first."""
        distance = np.median(np.linalg.norm(wall - present.lens.position, axis=1))

        def worth(sight: Sight) -> float:
            baseline = max(math.dist(sight.lens.position, present.lens.position) - JITTER, 0.0)
            parallax = baseline / distance / BEST_PARALLAX
            return len(self._seen(wall, sight.lens)) / len(wall) * parallax / (1 + parallax**2)

        recent = [(worth(sight), sight) for sight in self._sights if 0 < present.time - sight.time < KEPT_FOR]
        return [sight for value, sight in sorted(recent, key=lambda pair: -pair[0])[:PARTNERS] if value > 0.02]
