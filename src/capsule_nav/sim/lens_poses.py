"""Plausible places for the camera, for training and studies that cannot afford to fly the capsule."""

import numpy as np
from scipy.spatial.transform import Rotation

from capsule_nav.anatomy.wall import Wall, clearance
from capsule_nav.errors import InputError
from capsule_nav.optics import LensPose, lens_pose
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array, as_vec, normalized

_STEEPEST = 1.05  # a scan's headings lie within 60° of level
_ROLL_SPREAD = 0.1
_WANDER_TIME = 0.5  # for which a flight keeps its course
_NEAR = 0.06
_AIM_SPREAD = 0.35
_TRIES = 2000


def random_lens_poses(
    rig: Rig, wall: Wall, rng: np.random.Generator, count: int, facing: Array | None = None
) -> list[LensPose]:
    """Unrelated poses where the capsule fits: anywhere, or near the point `facing` and turned roughly towards it."""
    return [_lens(rig, *_free_pose(rig, wall, rng, facing)) for _ in range(count)]


def random_flight(
    rig: Rig, wall: Wall, rng: np.random.Generator, frames: int, period: float, facing: Array | None = None
) -> list[LensPose]:
    """Poses `period` apart of a capsule that wanders at a scan's speeds and turns back at the wall."""
    centre, angles = _free_pose(rig, wall, rng, facing)
    velocity, spin = rng.normal(size=(2, 3))
    kept = np.exp(-period / _WANDER_TIME)
    poses = []
    for _ in range(frames):
        poses.append(_lens(rig, centre, angles))
        for attempt in range(20):
            memory = 0.0 if attempt else kept
            velocity, spin = memory * np.array([velocity, spin]) + np.sqrt(1 - memory**2) * rng.normal(size=(2, 3))
            moved = centre + period * rig.camera.sharp_speed * normalized(velocity) * np.tanh(np.linalg.norm(velocity))
            turned = angles + period * rig.camera.sharp_turn_rate * np.tanh(spin) * [0.8, 0.4, 0]
            if abs(turned[1]) < _STEEPEST and _fits(rig, wall, moved, turned):
                centre, angles = moved, turned
                break
    return poses


def _free_pose(rig: Rig, wall: Wall, rng: np.random.Generator, facing: Array | None) -> tuple[Array, Array]:
    """The capsule's centre, and its yaw, pitch and roll."""
    grid = wall.distance
    for attempt in range(_TRIES):
        nodes = rng.integers(grid.values.shape, size=(32, 3))
        for centre in grid.positions(nodes[grid.values[tuple(nodes.T)] > rig.capsule.diameter / 2]):
            angles = np.array([rng.uniform(-np.pi, np.pi), rng.uniform(-1, 1) * _STEEPEST, rng.normal(0, _ROLL_SPREAD)])
            if facing is not None:
                x, y, z = facing - centre
                if np.linalg.norm([x, y, z]) > _NEAR * (1 + 2 * attempt / _TRIES):
                    continue
                angles[:2] = rng.normal([np.arctan2(y, x), -np.arctan2(z, np.hypot(x, y))], _AIM_SPREAD)
            if abs(angles[1]) < _STEEPEST and _fits(rig, wall, centre, angles):
                return centre, angles
    raise InputError(
        "the capsule fits nowhere in this stomach"
        if facing is None
        else "the capsule cannot get near an end of this stomach"
    )


def _lens(rig: Rig, centre: Array, angles: Array) -> LensPose:
    return lens_pose(rig, centre, Rotation.from_euler("ZYX", angles).as_matrix())


def _fits(rig: Rig, wall: Wall, centre: Array, angles: Array) -> bool:
    yaw, pitch, _ = angles
    radius = rig.capsule.diameter / 2
    heading = np.array([np.cos(yaw) * np.cos(pitch), np.sin(yaw) * np.cos(pitch), -np.sin(pitch)])
    span = (rig.capsule.half_length - radius) * heading
    return all(clearance(wall, as_vec(point), 0.0)[0] > radius for point in (centre + span, centre, centre - span))
