"""What a depth network learns from: rendered flights through generated stomachs, or the views of a bag."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from capsule_nav.anatomy.generator import generate_stomach
from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.anatomy.wall import build_wall
from capsule_nav.learning.coverage_env import FIRST_STOMACH
from capsule_nav.optics import VIEW_SIZE, LensPose, View, lens_pose
from capsule_nav.perception.depth_network import DEPTH_SIZE, STRIDE
from capsule_nav.planning.policy_planner import load_policy, policy_paths
from capsule_nav.planning.scene import build_scene
from capsule_nav.planning.viewpoints import find_viewpoints
from capsule_nav.settings.rig import Rig
from capsule_nav.settings.scan import SHIPPED
from capsule_nav.sim.camera import SimulatedCamera
from capsule_nav.sim.lens_poses import random_flight
from capsule_nav.studies.depth_study import after_jpeg
from capsule_nav.vectors import Array

PERIOD, CLIP = 0.1, 4  # seconds between frames, and frames that share one look
FRAMES_PER_STOMACH = 240
WANDERING = 0.25  # the share of frames from aimless flights, which come nearer the wall than a scan does
BASELINES, LONGEST_GAP = (0.002, 0.012), 1.0  # of a pair of frames: metres and seconds
LEAST_ALIGNMENT = 0.9  # the cosine between their axes


@dataclass(frozen=True, eq=False)
class Footage:
    images: Array  # (n, VIEW_SIZE, VIEW_SIZE, 3)
    times: Array
    poses: Array  # (n, 4, 4) optical to base
    depths: Array | None = None  # (n, DEPTH_SIZE, DEPTH_SIZE), 0 outside the cone

    @cached_property
    def pairs(self) -> Array:
        """(pairs, 2): each frame with the first later one that shows parallax, if that sees much the same wall."""
        pairs, places, axes = [], self.poses[:, :3, 3], self.poses[:, :3, 2]
        for first, last in enumerate(np.searchsorted(self.times, self.times + LONGEST_GAP)):
            baselines = np.linalg.norm(places[first:last] - places[first], axis=1)
            step = int(np.argmax(baselines >= BASELINES[0]))
            if step and baselines[step] <= BASELINES[1] and axes[first] @ axes[first + step] >= LEAST_ALIGNMENT:
                pairs.append((first, first + step))
        return np.array(pairs, np.int64).reshape(-1, 2)

    def fingerprint(self) -> str:
        return hashlib.sha256(self.poses.tobytes()).hexdigest()[:16]

    def motions(self, sources: Array, targets: Array) -> Array:
        """(n, 3, 4), from the optical frame of each source to that of its target."""
        return (np.linalg.inv(self.poses[targets]) @ self.poses[sources])[:, :3].astype(np.float32)


def _matrix(lens: LensPose) -> Array:
    return np.vstack([np.column_stack([lens.rotation, lens.position]), [0, 0, 0, 1]])


def footage_of(views: Iterable[View]) -> Footage:
    kept = list(views)
    times, poses = np.array([view.time for view in kept]), np.array([_matrix(view.lens) for view in kept])
    return Footage(np.array([view.image for view in kept]), times, poses.reshape(-1, 4, 4))


def rendered_footage(rig: Rig, frames: int, seed: int, progress: Callable[[float], None]) -> Footage:
    images, poses = np.empty((frames, VIEW_SIZE, VIEW_SIZE, 3), np.uint8), np.empty((frames, 4, 4))
    depths = np.empty((frames, DEPTH_SIZE, DEPTH_SIZE), np.float32)
    for index, (lens, image, depth) in zip(range(frames), _shots(rig, seed), strict=False):
        images[index], poses[index] = image, _matrix(lens)
        depths[index] = depth[STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE]
        progress(index / frames)
    # The pause between clips keeps pairs within one.
    return Footage(images, np.arange(frames) * PERIOD + np.arange(frames) // CLIP * LONGEST_GAP, poses, depths)


def _shots(rig: Rig, seed: int) -> Iterator[tuple[LensPose, Array, Array]]:
    rng = np.random.default_rng([FIRST_STOMACH, seed])
    while True:
        stomach = generate_stomach(FIRST_STOMACH + int(rng.integers(2**31)), rig)
        marks = dict(
            zip(("bubbles", "markers"), (rng.integers(30, size=2) * (rng.random() < 0.3)).tolist(), strict=True)
        )
        staged = {"camera": {"width": VIEW_SIZE, "height": VIEW_SIZE}, "disturbances": marks | {"occlusions": []}}
        camera = SimulatedCamera(rig.changed(staged), stomach, rng)
        for clip in _clips(rig, stomach, rng):
            camera.restyle(rng)
            for index, lens in enumerate(clip):
                image, depth = camera.render(lens, index * PERIOD)
                yield lens, _degraded(image, rng), depth


def _clips(rig: Rig, stomach: Stomach, rng: np.random.Generator) -> Iterator[list[LensPose]]:
    """Snatches of the shipped policy's scan, each at a roll of its own, and of aimless flights."""
    scene = build_scene(rig, rig.profiles.fast, stomach, build_wall(stomach))
    start = find_viewpoints(scene, np.ones(len(scene.points.positions), bool), 100, rng).poses[0]
    (path,) = policy_paths(scene, load_policy(SHIPPED), start, rng, count=1)
    for moment in np.linspace(0, path.duration - CLIP * PERIOD, FRAMES_PER_STOMACH // CLIP):
        if rng.random() < WANDERING:
            yield random_flight(rig, scene.wall, rng, CLIP, PERIOD)
            continue
        poses, roll = path.curve(moment + PERIOD * np.arange(CLIP)), rng.uniform(-np.pi, np.pi)
        turns = Rotation.from_euler("ZYX", np.column_stack([poses[:, 3], -poses[:, 4], np.full(CLIP, roll)]))
        yield [lens_pose(rig, pose[:3], turn) for pose, turn in zip(poses, turns.as_matrix(), strict=True)]


def _degraded(image: Array, rng: np.random.Generator) -> Array:
    """As a soft lens and a radio link may leave it."""
    if rng.random() < 0.25:
        image = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.3, 0.9))
    return after_jpeg(image, int(rng.integers(60, 96))) if rng.random() < 0.3 else image
