"""Synthetic frames for the pose network, made by the twin's array and prepared as the tracker prepares them."""

from collections.abc import Callable

import numpy as np

from capsule_nav.localization.frame_model import FrameModel
from capsule_nav.localization.pose_network import field_image
from capsule_nav.magnetics.calibration import nominal_calibration
from capsule_nav.settings.rig import Rig
from capsule_nav.sim.scripted_bench import ScriptedBench, hover_angles, random_poses, waiting_angles
from capsule_nav.vectors import Array

FRAMES_PER_BENCH = 20  # before the hidden errors are drawn again
WAITING_SHARE = 0.15  # with the EPM where it is before a scan
DEAD_SHARE = 0.02  # of the sensors


def pose_examples(rig: Rig, rng: np.random.Generator, count: int, advance: Callable[[], None]) -> tuple[Array, Array]:
    """Images (count, 3, rows, columns) and poses (count, 6) in the array's frame. A list of sensors is one row."""
    rig = rig.changed({"array": {"calibration": None}})  # the network serves every bench that has this layout
    calibration = nominal_calibration(rig)
    model = FrameModel(rig, calibration)
    poses = random_poses(rig, rng, count)
    waiting = round(WAITING_SHARE * count)
    angles = np.vstack([waiting_angles(rig, poses[:waiting]), hover_angles(rig, poses[waiting:])])
    images = np.empty((count, 3, rig.array.count), np.float32)
    for index in range(count):
        if index % FRAMES_PER_BENCH == 0:
            bench = ScriptedBench(rig, rng)
        states, frame = bench.still(float(index), angles[index], poses[index])
        for state in states:
            model.add_arm(state)
        model.prepare(frame)
        images[index] = field_image(model.problem) * (rng.random(rig.array.count) >= DEAD_SHARE)
        advance()
    poses[:, :3] -= calibration.array_position
    rows = rig.array.rows if rig.array.sensors is None else 1
    return images.reshape(count, 3, rows, -1), (poses.reshape(-1, 3) @ calibration.rotation).reshape(count, 6)
