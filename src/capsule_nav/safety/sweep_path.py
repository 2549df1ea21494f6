"""The slow wander of the EPM over the empty array, from which it is calibrated."""

import itertools
import math

import numpy as np

from capsule_nav.arm.kinematics import inverse
from capsule_nav.errors import InputError
from capsule_nav.magnetics.array_layout import array_pose
from capsule_nav.magnetics.keep_out import sweep_height
from capsule_nav.safety.move import paced
from capsule_nav.safety.workspace import Workspace
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array, as_vec, heading_of

# For the EPM's x, y and z, and its moment's yaw and pitch: how far each swings, and how many times.
SWINGS = np.array([0.08, 0.11, 0.035, 1.0, 0.6])
CYCLES = np.array([1.5, 1.0, 2.0, 0.5, 0.75])
SAMPLES = 300
BOX_REACH = 0.25  # of the keep-out, on each side of the array's origin
SPARE = 0.02
HIGHEST = 0.4  # over the array; from higher up the field is too even for the fit


def keep_out_box(rig: Rig, top: float) -> Array:
    """The corners of what stands on the array, up to a height measured by hand."""
    x, y, z = array_pose(rig)[1]
    most = z + HIGHEST - SWINGS[2] - SPARE - rig.epm.clearance
    if not z <= top <= most:
        raise InputError(f"--keep-out must be a height in metres, from the array's {z:.3f} to {most:.3f}, not {top:g}")
    return np.array(list(itertools.product((x - BOX_REACH, x + BOX_REACH), (y - BOX_REACH, y + BOX_REACH), (z, top))))


def sweep_path(space: Workspace) -> Array:
    """Joint angles for each period. Raises InputError if the bench leaves no room for them."""
    rig, middle = space.rig, array_pose(space.rig)[1]
    middle[2] = max(middle[2] + sweep_height(rig), space.top + rig.epm.clearance + SWINGS[2] + SPARE)
    waves = SWINGS * np.sin(math.tau * np.outer(np.linspace(0.0, 1.0, SAMPLES), CYCLES))
    arm = space.bounds.servo.arm
    path = np.array([inverse(arm, as_vec(middle + wave[:3]), heading_of(*wave[3:])) for wave in waves])
    if not np.isfinite(path).all():
        raise InputError("the arm cannot reach all of the sweep over the array; check array.position")
    rows = paced(rig, np.unwrap(path, axis=0))
    if (rooms := space.rooms(space.in_transit(), rows)).min() < 0.0:
        raise InputError(f"in the calibration sweep {space.limits[rooms.argmin()].words}")
    return rows
