"""Changes to a reference that is being flown. Each leaves it as it was up to `start`, and smooth after."""

import math

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from capsule_nav.planning.limits import hover_floor
from capsule_nav.planning.manoeuvres import eased
from capsule_nav.planning.scene import Scene
from capsule_nav.planning.viewpoints import make_room
from capsule_nav.reference import PITCH, STEP, YAW, Reference
from capsule_nav.signals import Placement
from capsule_nav.vectors import Array, as_vec

BRAKING_STEPS = 45  # odd, so that braking ends on a row
SLIP_TIME = 0.8  # s in which a reference gains or loses a row, at under 5 % more speed
DRIFT_SPEED, SHORTEST_DRIFT = 0.012, 0.6  # at which a reference moves over to a new placement: m/s, s
FLOOR_STRIDE, FLOOR_SMOOTHING = 8, 0.25  # rows, s


def glide_to(reference: Reference, start: float, seconds: float, position: Array) -> Reference:
    """To rest at a position."""
    before = reference.between(reference.start, start)
    weight = eased(seconds)
    leaving = reference.between(before.end + STEP, before.end + STEP * len(weight)).samples
    rest = np.concatenate([position, before.samples[-1, 3:]])
    return before.then((1 - weight) * leaving + weight * rest)


def braked(reference: Reference, start: float) -> tuple[Reference, Array]:
    """To rest along its own path. Also returns the rows that were still to fly, from the place of rest."""
    before = reference.between(reference.start, start)
    ahead = reference.between(before.end, max(reference.end, before.end + STEP * (BRAKING_STEPS // 2))).samples
    return before.then(_replayed(ahead, 1 - _speeding_up())), ahead[BRAKING_STEPS // 2 :]


def restarted(remainder: Array) -> Array:
    """The rows that `braked` left, to be flown from rest."""
    return np.vstack([_replayed(remainder, _speeding_up()), remainder[BRAKING_STEPS // 2 + 2 :]])


def slipped(reference: Reference, start: float, late: bool) -> Reference:
    """Flown one row later, or one row sooner, after easing over to that in SLIP_TIME."""
    before, slip = reference.between(reference.start, start), 1 if late else -1
    ahead, weight = reference.between(before.end, reference.end).samples, eased(SLIP_TIME)[:, 0]
    steps = np.arange(1, len(weight) + 1)
    easing = CubicSpline(np.arange(len(weight) + 2), ahead[: len(weight) + 2])(steps - slip * weight)
    return before.then(np.vstack([easing, ahead[len(weight) + 1 - slip :]]))


def _speeding_up() -> Array:
    return eased((BRAKING_STEPS - 0.5) * STEP)[:, 0]


def _replayed(rows: Array, pace: Array) -> Array:
    steps = np.arange(len(pace))
    return CubicSpline(steps, rows.take(steps, axis=0, mode="clip"))(np.cumsum(pace))


def moved_poses(poses: Array, placement: Placement, scene: Scene) -> Array:
    """Poses, or rows, that keep their place in a stomach that is moved into this scene."""
    moved, limits = poses.copy(), scene.limits
    yaw, pitch = poses[:, YAW], poses[:, PITCH]
    x, y, z = placement.rotation @ Reference(0.0, poses).headings.T
    moved[:, :3] = placement.apply(poses[:, :3])
    turned = yaw + (np.arctan2(y, x) - yaw + math.pi) % math.tau - math.pi
    # Only the change is limited, by a smooth function, so that the rows get no corner.
    moved[:, YAW] += (turned - yaw) * _room(yaw - limits.yaw_middle, limits.yaw_range)
    moved[:, PITCH] += (np.arcsin(z) - pitch) * _room(pitch, limits.pitch)
    return moved


def _room(value: Array, limit: float) -> Array:
    return np.tanh(np.square(np.maximum(limit - np.abs(value), 0.0) / 0.25))


def following(reference: Reference, start: float, placement: Placement, scene: Scene) -> Reference:
    """Over to the same path in a stomach that is moved into this scene, and above the hover floor there."""
    before = reference.between(reference.start, start)
    here = before.samples[-1, :3]
    weight = eased(max(math.dist(placement.apply(here), here) / DRIFT_SPEED, SHORTEST_DRIFT))
    rows = reference.between(before.end + STEP, max(reference.end, before.end + STEP * len(weight))).samples
    moved = moved_poses(rows, placement, scene)
    moved[:, :3] += _up_to_the_floor(scene, moved)
    weight = np.pad(weight, ((0, len(rows) - len(weight)), (0, 0)), "edge")
    return before.then(rows + weight * (moved - rows))


def _up_to_the_floor(scene: Scene, rows: Array) -> Array:
    tried = rows[::FLOOR_STRIDE]
    shifts = np.zeros((len(tried), 3))
    for index, pose in enumerate(tried):
        if pose[2] < hover_floor(scene.limits, pose[PITCH]):
            shifts[index] = make_room(scene.wall, scene.limits, as_vec(pose), pose[YAW], pose[PITCH])[0] - pose[:3]
    held = shifts.repeat(FLOOR_STRIDE, axis=0)[: len(rows)]
    return gaussian_filter1d(held, FLOOR_SMOOTHING / STEP, axis=0, mode="nearest")
