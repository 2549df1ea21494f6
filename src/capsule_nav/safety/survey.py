"""Before a scan: whether the bench leaves the arm the room that the scan needs."""

import itertools
import math

import numpy as np

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.arm.kinematics import inverse
from capsule_nav.arm.servo import retreat_clearance
from capsule_nav.errors import InputError
from capsule_nav.magnetics.flight import flight_model, hover_offset
from capsule_nav.magnetics.inversion import moment_direction
from capsule_nav.safety.workspace import Workspace
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import as_vec, heading_of

PLACES, YAWS = 60, 8
ADVICE = {
    "obstacle": "move it or the stomach, or raise epm.clearance if it lies under the EPM",
    "array-keep-out": "lower the array, or raise epm.clearance",
}


def check_room(rig: Rig, stomach: Stomach, pitch: float) -> None:
    """Raises InputError if an obstacle or the array is in the way of flying the capsule, or of a retreat.

    `rig` comes from `flown_rig`, and `pitch` is the steepest that the capsule will be flown at.
    """
    space, model = Workspace(rig, stomach.vertices), flight_model(rig)
    servo, vertices = space.bounds.servo, stomach.vertices
    extremes = np.concatenate([vertices.argmin(axis=0), vertices.argmax(axis=0)])
    places = np.vstack([vertices[:: max(len(vertices) // PLACES, 1)], vertices[extremes]])
    highest = max(stomach.top + retreat_clearance(rig), stomach.bottom + rig.bench.start_distance)
    poses = []
    for turn, tilt in itertools.product(range(YAWS), (-pitch, 0.0, pitch)):
        heading = heading_of(turn * math.tau / YAWS, tilt)
        offset = hover_offset(model, heading)
        moment, hovering = moment_direction(offset, heading), places - offset
        # Lifting takes the EPM down to its lowest height, or until it pulls twice the capsule's weight.
        lifting = np.maximum(places[:, 2] - offset[2] / 2**0.25, servo.lowest_epm)
        for heights in (lifting, np.full(len(places), highest)):
            poses += [inverse(servo.arm, as_vec(epm), moment) for epm in np.column_stack([hovering[:, :2], heights])]
    reached = np.array(poses)[np.isfinite(poses).all(axis=1)]
    for limit, room in zip(space.limits, space.rooms(space.bounds, reached), strict=True):
        if room < 0.0 and limit.fault in ADVICE:
            short = f" by {-room * 1e3:.0f} mm" if limit.fault == "obstacle" else ""
            raise InputError(f"in a scan of this stomach {limit.words}{short}; {ADVICE[limit.fault]}")
