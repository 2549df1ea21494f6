"""Fundus and antrum in the base frame, from sightings that agree over several frames."""

from dataclasses import dataclass

import numpy as np

from capsule_nav.optics import View
from capsule_nav.perception.identification import Candidate, identify
from capsule_nav.perception.templates import NAMES, load_templates
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import Landmark
from capsule_nav.vectors import Array, normalized

_DEPTH_ERROR = 0.09  # as a share of the distance
_DEPTH_ERROR_DOUBLES_AT = 0.09
_HEADING_SIGMA = 0.03
_POSITION_SIGMA = 0.0015
_GATE = 3.0  # standard deviations within which a sighting agrees with a track
_CONFIRMED = 1.0  # more support than any one frame can give
_NEW_VIEW = 0.04  # radians
_KEPT = 0.97  # of a track's past at each of its sightings, so that the better match leads, not the longer stare
_MOST_TRACKS = 8  # for each landmark


@dataclass(frozen=True, slots=True)
class Sighting:
    name: str
    outline: Array  # (n, 2) columns and rows of the view's image
    position: Array  # in the base frame, from this frame alone


class _Track:
    """Sightings of one place. Their errors are not independent, so they are fused by covariance intersection."""

    def __init__(self) -> None:
        self.support = self._weight = 0.0
        self._information, self._pull = np.zeros((3, 3)), np.zeros(3)
        self._bearing = np.zeros(3)  # in the optical frame, of the last sighting from a new viewpoint

    def add(self, seen: Landmark, confidence: float, bearing: Array) -> None:
        # A still camera repeats its mistakes, so only near-certain sightings add up unless the view has changed.
        evidence = confidence**8
        if np.linalg.norm(bearing - self._bearing) > _NEW_VIEW:
            evidence, self._bearing = confidence**2, bearing
        information, weight = np.linalg.inv(seen.covariance), confidence / np.trace(seen.covariance)
        self.support = _KEPT * self.support + evidence
        self._weight = _KEPT * self._weight + weight
        self._information = _KEPT * self._information + weight * information
        self._pull = _KEPT * self._pull + weight * information @ seen.position
        spread = np.linalg.inv(self._information)
        self.landmark = Landmark(spread @ self._pull, spread * self._weight, seen.seen_at)

    def agrees_with(self, seen: Landmark) -> bool:
        offset = seen.position - self.landmark.position
        return bool(offset @ np.linalg.solve(seen.covariance + self.landmark.covariance, offset) < _GATE**2)


class LandmarkFinder:
    """It is told nothing of the stomach. One for each scan."""

    def __init__(self, rig: Rig) -> None:
        self._field_of_view, self._templates = rig.camera.field_of_view, load_templates(rig.camera.templates)
        self._tracks: dict[str, list[_Track]] = {name: [] for name in NAMES}  # the best supported first

    @property
    def landmarks(self) -> dict[str, Landmark]:
        """Those found so far. One moves to another place if that place comes to have more support."""
        leaders = {name: tracks[0] for name, tracks in self._tracks.items() if tracks}
        return {name: track.landmark for name, track in leaders.items() if track.support > _CONFIRMED}

    def update(self, view: View, depth: Array) -> list[Sighting]:
        """What this view shows of the landmarks now found. `depth` is square, of any size, and NaN if unknown."""
        sightings = []
        for candidate in identify(view.image, depth, self._field_of_view, self._templates):
            match, seen = candidate.match, _located(candidate, view)
            if not (np.isfinite(seen.position).all() and np.isfinite(seen.covariance).all()):
                continue
            tracks = self._tracks[match.name]
            track = next((track for track in tracks if track.agrees_with(seen)), None)
            if track is None:
                track = _Track()
                tracks[_MOST_TRACKS - 1 :] = [track]
            track.add(seen, match.confidence, normalized(candidate.centre))
            tracks.sort(key=lambda other: -other.support)
            if track is tracks[0] and track.support > _CONFIRMED:
                sightings.append(Sighting(match.name, match.outline, seen.position))
        return sightings


def _located(candidate: Candidate, view: View) -> Landmark:
    ray = view.lens.rotation @ candidate.centre
    swing = np.cross(view.lens.rotation[:, 2], ray)  # how the point moves as the capsule rolls
    stretch = _DEPTH_ERROR * (1 + np.linalg.norm(ray) / _DEPTH_ERROR_DOUBLES_AT)
    isotropic = candidate.centre_sigma**2 + _POSITION_SIGMA**2 + _HEADING_SIGMA**2 * (ray @ ray)
    covariance = stretch**2 * np.outer(ray, ray) + view.roll_sigma**2 * np.outer(swing, swing) + isotropic * np.eye(3)
    return Landmark(view.lens.position + ray, covariance, view.time)
