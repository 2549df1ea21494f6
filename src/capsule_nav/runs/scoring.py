"""Scores a flight against the true state: coverage, errors, and the margin to each limit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from capsule_nav.anatomy.coverage import WallPoints, first_seen, sample_wall, time_to_cover
from capsule_nav.anatomy.stomach import REGIONS, Stomach
from capsule_nav.anatomy.wall import Wall, wall_gap, with_peristalsis
from capsule_nav.arm.kinematics import ArmModel, arm_model, forward, lowest_wrist, manipulability
from capsule_nav.jit import kernel
from capsule_nav.magnetics.dipole import MU0_OVER_4PI, dipole_force
from capsule_nav.magnetics.flight import FlightModel, flight_model
from capsule_nav.runs.trajectory import Trajectory
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array, norm, normalized, row, sub

SCORING_POINTS = 60_000
HOVER_GAP = 0.001

Spans = Sequence[tuple[float, float]]  # the times in which the camera showed nothing


@dataclass(frozen=True)
class Margin:
    """The worst value over a flight, beside its limit."""

    name: str
    unit: str
    worst: float
    limit: float
    is_floor: bool
    rounding: float = 0.0  # what the trajectory file's six decimals may add

    @property
    def kept(self) -> bool:
        return self.worst >= self.limit if self.is_floor else self.worst <= self.limit + self.rounding


@dataclass(frozen=True, eq=False)
class Score:
    points: WallPoints
    seen_at: Array  # for each point; inf if missed
    margins: list[Margin]
    figures: dict[str, float | None]  # SI units; None where there was nothing to measure
    region_coverage: dict[str, float]


def score(rig: Rig, stomach: Stomach, wall: Wall, flight: Trajectory, blind: Spans = ()) -> Score:
    """Needs at least three rows."""
    wall, points = with_peristalsis(wall, rig.disturbances.peristalsis), sample_wall(stomach, SCORING_POINTS)
    seen_at = first_seen(rig, wall, points, flight.time, flight.position, flight.heading, blind)
    poses = flight.time, flight.position, flight.heading, flight.epm, flight.epm_axis, flight.angles
    gap, pull, dexterity, wrist = _measure(flight_model(rig), arm_model(rig), wall, *poses)
    hovering = (gap > HOVER_GAP) & (flight.parked == 0)
    figures = {
        "coverage": float(np.isfinite(seen_at).mean()),
        "t97": time_to_cover(seen_at, 0.97),
        "t99": time_to_cover(seen_at, 0.99),
        "duration": float(flight.time[-1]),
        "tracking_mse": _mean(np.square(flight.position - flight.reference).sum(1)),
        "localization_error": _mean(np.linalg.norm(flight.position - flight.estimate, axis=1)),
        "heading_error": _mean(_angle(flight.heading, flight.estimated_heading)),
        "roll_error": _mean(roll_errors(flight)[hovering]),
        "time_on_wall": float(np.mean(gap <= HOVER_GAP)),
    }
    regions = stomach.face_regions[points.faces]
    by_region = {name: float(np.isfinite(seen_at[regions == index]).mean()) for index, name in enumerate(REGIONS)}

    steps = np.diff(flight.time)[:, None]
    speeds = np.diff(flight.angles, axis=0) / steps
    # Over four rows, as the rounding in the file would swamp a shorter difference.
    stride = min(4, len(speeds) - 1)
    accelerations = (speeds[stride:] - speeds[:-stride]) / (stride * steps[stride:])
    epm_speed = np.linalg.norm(np.diff(flight.epm, axis=0) / steps, axis=1)
    arm, epm = rig.arm, rig.epm
    margins = [
        Margin("wall penetration", "m", max(-gap.min(), 0.0), rig.wall.max_penetration, False),
        Margin("magnetic pull", "N", pull.max(), rig.wall.max_pull, False),
        Margin("joint angle", "rad", np.abs(flight.angles).max(), arm.joint_range, False),
        Margin("joint speed", "rad/s", np.abs(speeds).max(), arm.joint_speed, False),
        Margin("joint acceleration", "rad/s²", np.abs(accelerations).max(), arm.joint_acceleration, False, 0.05),
        Margin("EPM speed", "m/s", epm_speed.max(), epm.max_speed, False),
        Margin("manipulability", "", dexterity.min(), arm.min_manipulability, True),
        Margin("EPM above the stomach", "m", flight.epm[:, 2].min() - stomach.top, epm.clearance, True),
        Margin("wrist above the stomach", "m", wrist.min() - stomach.top, epm.wrist_clearance, True),
    ]
    return Score(points, seen_at, margins, figures, by_region)


def estimated_coverage(rig: Rig, stomach: Stomach, wall: Wall, flight: Trajectory, blind: Spans = ()) -> float:
    """From the estimates alone, as on a real bench."""
    known = np.isfinite(flight.estimate[:, 0])
    if known.sum() < 2:
        return 0.0
    poses = flight.time[known], flight.estimate[known], flight.estimated_heading[known]
    return float(np.isfinite(first_seen(rig, wall, sample_wall(stomach, SCORING_POINTS // 3), *poses, blind)).mean())


def roll_errors(flight: Trajectory) -> Array:
    """The angle about the true camera axis between the true and the estimated up direction."""
    along = np.sum(flight.estimated_up * flight.heading, axis=1, keepdims=True)
    return _angle(flight.up, flight.estimated_up - along * flight.heading)


def _angle(first: Array, second: Array) -> Array:
    return 2 * np.arcsin(np.linalg.norm(normalized(first) - normalized(second), axis=1).clip(max=2) / 2)


def _mean(values: Array) -> float | None:
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) else None


@kernel
def _measure(
    model: FlightModel,
    arm: ArmModel,
    wall: Wall,
    times: Array,
    positions: Array,
    headings: Array,
    epms: Array,
    epm_axes: Array,
    angles: Array,
) -> Array:
    """For each row: the gap to the wall, the pull, the manipulability, and the height of the lowest wrist joint."""
    measures = np.empty((4, len(times)))
    for index, time in enumerate(times):
        centre, heading, pose = row(positions, index), row(headings, index), forward(arm, angles[index])
        pull = norm(dipole_force(sub(centre, row(epms, index)), row(epm_axes, index), heading))
        measures[0, index] = wall_gap(wall, model, centre, heading, time)[0]
        measures[1, index] = pull * model.coupling / MU0_OVER_4PI
        measures[2, index] = manipulability(pose)
        measures[3, index] = lowest_wrist(pose)
    return measures
