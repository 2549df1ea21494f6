"""A calibration sweep on a twin that has never been calibrated."""

import math

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from capsule_nav.magnetics.array_layout import array_pose
from capsule_nav.magnetics.keep_out import sweep_height
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArmState, ArrayFrame
from capsule_nav.sim.magnetometers import ArrayErrors
from capsule_nav.sim.scripted_bench import Magnets, ScriptedBench, angles_for, pose_of
from capsule_nav.vectors import normalized

SWEEP_TIME, CAPSULE_TIME = 20.0, 1.0
CAPSULE_HEIGHT = 0.06  # over the array

Events = list[ArmState | ArrayFrame]


def uncalibrated(rig: Rig, rng: np.random.Generator) -> tuple[Magnets, ArrayErrors]:
    """Offsets of 100 µT, gains 3 % and sensors 1° off, the array 5 mm, 2° and 10 ms off, and the magnets 5 % off."""
    shape = (rig.array.count, 3)
    shift, turn, mount, tilt = normalized(rng.normal(size=(4, 3)))
    clock, epm, capsule = rng.choice((-1.0, 1.0), 3)
    errors = ArrayErrors(
        offsets=rng.normal(0.0, 100e-6, shape),
        gains=rng.normal(0.0, 0.03, shape),
        alignments=rng.normal(0.0, math.radians(1), shape),
        shift=0.005 * shift,
        turn=math.radians(2) * turn,
        clock=0.01 * clock,
    )
    moment = Rotation.from_rotvec(math.radians(1) * tilt).apply((rig.epm.moment * (1.0 + 0.05 * epm), 0.0, 0.0))
    position = np.add(0.002 * mount, (0.0, 0.0, rig.epm.mount_distance))
    return Magnets(position, moment, rig.capsule.moment * (1.0 + 0.05 * capsule)), errors


def simulated_sweep(rig: Rig, rng: np.random.Generator, magnets: Magnets, errors: ArrayErrors) -> tuple[Events, Events]:
    """The EPM wanders and turns over the empty array; then it stands still, and the capsule lies over the array."""
    bench, origin = ScriptedBench(rig, rng, magnets, errors), array_pose(rig)[1]
    times = np.linspace(0.0, SWEEP_TIME, 400)
    waves = np.sin(np.outer(times, (0.9, 1.3, 0.7, 0.5, 1.1)))
    centres = origin + (0.0, 0.0, sweep_height(rig)) + waves[:, :3] * (0.08, 0.12, 0.04)
    angles = np.unwrap(angles_for(rig, pose_of(centres, 3.0 * waves[:, 3], 0.9 * waves[:, 4])), axis=0)
    empty = list(bench.play(CubicSpline(times, angles), CubicSpline(times, np.zeros((len(times), 6)))))

    times = SWEEP_TIME + np.array([1.0, 1.0 + CAPSULE_TIME])
    pose = [*np.add(origin, (0.0, 0.0, CAPSULE_HEIGHT)), 1.0, 0.0, 0.0]
    return empty, list(bench.play(CubicSpline(times, [angles[-1]] * 2), CubicSpline(times, [pose] * 2)))
