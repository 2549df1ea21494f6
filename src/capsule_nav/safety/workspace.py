"""Where the arm may be: every limit as the room that is left to it, which is negative beyond the limit."""

import math
from typing import NamedTuple

import numpy as np

from capsule_nav.arm.kinematics import ArmPose, epm_twist, forward, lowest_wrist, manipulability
from capsule_nav.arm.servo import HEIGHT_MARGIN, ServoModel, servo_model
from capsule_nav.jit import kernel
from capsule_nav.magnetics.calibration import load_calibration
from capsule_nav.magnetics.dipole import dipole_field, dipole_force
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import ZERO, Array, Vec, add_scaled, clamp, dot, norm, row, scale, sub, unit

# The links as round-ended rods, end to end. The shapes enclose a UR5's and a UR5e's, but no cable.
LINKS = ("base", "shoulder", "upper arm", "elbow", "forearm", "wrist 1", "wrist 2", "wrist 3", "EPM")
RADII = (0.075, 0.065, 0.065, 0.065, 0.045, 0.055, 0.055, 0.045)
UPPER_ARM_OFFSET, FOREARM_OFFSET = 0.137, 0.012  # along the hinges, from the plane of the DH model
UPPER_ARM, FOREARM, EPM = 2, 4, 8
BEAD_SPACING = 0.025  # a rod is tested as a string of balls
SLACK = 0.003  # for what lies between two balls, and between two moments of a motion
FIELD_SHARE = 0.97  # likewise
NOWHERE: Vec = (0.0, 0.0, -1e3)  # for a capsule whose place is not known

EPM_HEIGHT, WRIST_HEIGHT, DEXTERITY, RANGE, SPEED, ARRAY, PULL, FLOOR, FIRST_LINK = range(9)


class Limit(NamedTuple):
    fault: str
    words: str  # what breaks it, for the operator


_ARM_LIMITS = (
    Limit("keep-out", "the EPM is lower than epm.clearance over the stomach"),
    Limit("keep-out", "a wrist is lower than epm.wrist_clearance over the stomach"),
    Limit("manipulability", "the arm is under arm.min_manipulability"),
    Limit("joint-range", "a joint is at the end of its range"),
    Limit("epm-speed", "the EPM is too fast"),
    Limit("array-keep-out", "the EPM's field at the array exceeds safety.array_field"),
    Limit("pull-limit", "the EPM is too near the capsule"),
    Limit("obstacle", "the elbow is below the arm's mounting face"),
)


class Bounds(NamedTuple):
    """What `tighten` needs."""

    servo: ServoModel
    radii: Array  # of the links
    clearance: float
    boxes: Array  # (boxes, 2, 3): the low and the high corner; the stomach's comes first
    sensors: Array
    epm_moment: float
    capsule_moment: float
    max_field: float
    max_pull: float


class Workspace:
    def __init__(self, rig: Rig, outline: Array) -> None:
        """`outline` holds points that span the stomach."""
        known, safety = load_calibration(rig), rig.safety
        radii = np.array([*RADII, rig.epm.edge * math.sqrt(3) / 2])
        boxes = [np.zeros((2, 3)), *((box.low, box.high) for box in safety.obstacles.values())]
        self.rig = rig
        self.bounds = Bounds(
            servo=servo_model(rig, 0.0),
            radii=radii,
            clearance=safety.clearance + SLACK,
            boxes=np.array(boxes),
            sensors=known.sensor_positions,
            epm_moment=math.hypot(*known.epm_moment),
            capsule_moment=float(known.capsule_moment),
            max_field=FIELD_SHARE * safety.array_field,
            max_pull=rig.wall.max_pull,
        )
        self.limits = list(_ARM_LIMITS)
        for link in LINKS[UPPER_ARM:]:
            self.limits.append(Limit("self-collision", f"the {link} is too near the arm itself"))
            self.limits.append(Limit("keep-out", f"the {link} is too near the stomach"))
            self.limits += [Limit("obstacle", f"the {link} is too near '{name}'") for name in safety.obstacles]
        self.move_stomach(outline, float(outline[:, 2].max()))

    def move_stomach(self, outline: Array, top: float) -> None:
        bounds, epm, self.top = self.bounds, self.rig.epm, top
        # The stomach's box keeps links off its sides. From above the two heights rule, so its lid is no stricter.
        lid = min(epm.clearance - bounds.radii[EPM], epm.wrist_clearance - bounds.radii[FOREARM:EPM].max())
        bounds.boxes[0] = outline.min(axis=0), outline.max(axis=0)
        bounds.boxes[0, 1, 2] = top + min(lid - bounds.clearance, 0.0)
        self.bounds = bounds._replace(servo=bounds.servo.over(self.rig, top))

    def in_transit(self) -> Bounds:
        """For slow moves in joint space, to which a singularity is no danger."""
        servo, safety = self.bounds.servo, self.rig.safety
        arm = servo.arm._replace(min_manipulability=-1.0)
        return self.bounds._replace(servo=servo._replace(arm=arm, max_speed=safety.transit_epm_speed))

    def rooms(self, bounds: Bounds, path: Array, capsule: Vec = NOWHERE) -> Array:
        """The least room to each of `limits` over these rows of joint angles."""
        least, still = np.full(len(self.limits), np.inf), np.zeros(6)
        for angles in np.ascontiguousarray(path):
            tighten(bounds, angles, still, capsule, least)
        return least


@kernel
def tighten(bounds: Bounds, angles: Array, speeds: Array, capsule: Vec, least: Array) -> None:
    """Lower each of `least` to the room that this state leaves.

    The limits that the servo also keeps lie a little beyond its own, so that it acts first.
    """
    servo, spare = bounds.servo, 0.25 * HEIGHT_MARGIN
    pose = forward(servo.arm, angles)
    moment, furthest, field = scale(pose.moment, bounds.epm_moment), 0.0, 0.0
    for joint in range(6):
        furthest = max(furthest, abs(angles[joint]))
    for sensor in range(len(bounds.sensors)):
        field = max(field, norm(dipole_field(sub(row(bounds.sensors, sensor), pose.epm), moment)))
    offset = sub(capsule, pose.epm)
    pull = norm(dipole_force(offset, moment, scale(unit(dipole_field(offset, moment)), bounds.capsule_moment)))
    rooms = (
        pose.epm[2] - servo.lowest_epm + spare,
        lowest_wrist(pose) - servo.lowest_wrist + spare,
        manipulability(pose) - 1.005 * servo.arm.min_manipulability,
        servo.arm.joint_range - 0.002 - furthest,
        1.08 * servo.max_speed - norm(epm_twist(pose, speeds)[0]),
        1.0 - field / bounds.max_field,
        1.0 - pull / bounds.max_pull,
        pose.origins[2][2] - bounds.radii[UPPER_ARM],
    )
    for index in range(FIRST_LINK):
        least[index] = min(least[index], rooms[index])
    _tighten_links(bounds.radii, bounds.clearance, bounds.boxes, pose, least)


@kernel
def _tighten_links(radii: Array, clearance: float, boxes: Array, pose: ArmPose, least: Array) -> None:
    hinge, origins = pose.axes[1], pose.origins
    ends = (
        ZERO,
        origins[1],
        add_scaled(origins[1], hinge, UPPER_ARM_OFFSET),
        add_scaled(origins[2], hinge, UPPER_ARM_OFFSET),
        add_scaled(origins[2], hinge, FOREARM_OFFSET),
        add_scaled(origins[3], hinge, FOREARM_OFFSET),
        origins[4],
        origins[5],
        pose.flange,
        pose.epm,
    )
    for link in range(UPPER_ARM, EPM + 1):
        first, rod = FIRST_LINK + (link - UPPER_ARM) * (1 + len(boxes)), sub(ends[link + 1], ends[link])
        gaps, reach = int(norm(rod) / BEAD_SPACING) + 1, radii[link] + clearance
        for bead in range(gaps + 1):
            centre = add_scaled(ends[link], rod, bead / gaps)
            # Links that are fewer than three apart cannot meet, and of the hand only the EPM reaches the forearm.
            for other in range(FOREARM + 1 if link == EPM else min(link - 2, UPPER_ARM + 1)):
                distance = _to_rod(centre, ends[other], ends[other + 1]) - radii[other]
                least[first] = min(least[first], distance - reach)
            for box in range(len(boxes)):
                least[first + 1 + box] = min(least[first + 1 + box], _to_box(centre, boxes, box) - reach)


@kernel
def _to_rod(point: Vec, start: Vec, end: Vec) -> float:
    rod, offset = sub(end, start), sub(point, start)
    return norm(add_scaled(offset, rod, -clamp(dot(offset, rod) / dot(rod, rod), 0.0, 1.0)))


@kernel
def _to_box(point: Vec, boxes: Array, box: int) -> float:
    """Negative inside."""
    squared, deepest = 0.0, -math.inf
    for axis in range(3):
        beyond = max(boxes[box, 0, axis] - point[axis], point[axis] - boxes[box, 1, axis])
        squared, deepest = squared + max(beyond, 0.0) ** 2, max(deepest, beyond)
    return math.sqrt(squared) + min(deepest, 0.0)
