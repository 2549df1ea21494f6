"""Scores a flight against the true state: coverage, errors, and the margin to each limit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from capsule_nav.anatomy.coverage import WallPoints, first_seen, sample_wall, time_to_cover
from capsule_nav.anatomy.stomach import REGIONS, Stomach
from capsule_nav.anatomy.wall import Wall, wall_gap, with_peristalsis
from capsule_nav.arm.kinematics import ArmModel, arm_model, forward, lowest_wrist, manipulability
from capsule_nav.jit import kernel
from capsule_nav.magnetics.dipole import MU0_OVER_4PI, dipole_force
from capsule_nav.magnetics.flight import FlightModel, flight_model
from capsule_nav.runs.trajectory import SHARED_ROWS, Trajectory
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array, norm, normalized, row, sub

SCORING_POINTS = 60_000
HOVER_GAP = 0.001
HALF_EXPOSURE = 1 / 60
LONGEST_STEP = 0.1  # between rows; a longer one is a gap in a recording, in which nothing counts as seen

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

    def or_worse(self, other: "Margin") -> "Margin":
        return (min if self.is_floor else max)(self, other, key=lambda margin: margin.worst)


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
    seen_at, margins = np.full(SCORING_POINTS, np.inf), list[Margin]()
    totals: defaultdict[str, Array] = defaultdict(lambda: np.zeros(2))  # each figure's sum and count
    for piece, fresh, unseen in _pieces(flight, blind):
        seen_at = np.minimum(seen_at, first_seen(rig, wall, points, piece.time, piece.position, piece.heading, unseen))
        poses = piece.time, piece.position, piece.heading, piece.epm, piece.epm_axis, piece.angles
        measures = _measure(flight_model(rig), arm_model(rig), wall, *poses)
        for name, values in _errors(piece, measures[0]).items():
            known = values[fresh][np.isfinite(values[fresh])]
            totals[name] += known.sum(), len(known)
        latest = _margins(rig, stomach.top, piece, measures)
        margins = list(map(Margin.or_worse, latest, margins or latest))
    means = {name: float(total / count) if count else None for name, (total, count) in totals.items()}
    if means["localization_error"] == 0:  # the capsule columns are the estimate, so its errors are not known
        means |= dict.fromkeys(("localization_error", "heading_error", "roll_error"))
    figures = {
        "coverage": float(np.isfinite(seen_at).mean()),
        "t97": time_to_cover(seen_at, 0.97),
        "t99": time_to_cover(seen_at, 0.99),
        "duration": float(flight.time[-1]),
    }
    regions = stomach.face_regions[points.faces]
    by_region = {name: float(np.isfinite(seen_at[regions == index]).mean()) for index, name in enumerate(REGIONS)}
    return Score(points, seen_at, margins, figures | means, by_region)


def estimated_coverage(rig: Rig, stomach: Stomach, wall: Wall, flight: Trajectory, blind: Spans = ()) -> float:
    """From the estimates alone, as on a real bench."""
    points = sample_wall(stomach, SCORING_POINTS // 3)
    seen = np.zeros(len(points.positions), bool)
    for piece, _, unseen in _pieces(flight, blind):
        if (known := np.isfinite(piece.estimate[:, 0])).sum() >= 2:
            poses = piece.time[known], piece.estimate[known], piece.estimated_heading[known]
            seen |= np.isfinite(first_seen(rig, wall, points, *poses, unseen))
    return float(seen.mean())


def _pieces(flight: Trajectory, blind: Spans) -> Iterator[tuple[Trajectory, slice, Spans]]:
    """Each piece, its rows that were not in the last, and the times whose frames it must not count."""
    for index, piece in enumerate(flight.pieces()):
        times = piece.time
        # A frame's sharpness takes the rows on either side of it. Only the flight's own ends do without.
        breaks = [(times[at], times[at + 1]) for at in np.flatnonzero(np.diff(times) > LONGEST_STEP)]
        breaks += [(-np.inf, times[0])] * (index > 0) + [(times[-1], np.inf)] * int(times[-1] != flight.time[-1])
        unseen = [*blind, *((start - HALF_EXPOSURE, end + HALF_EXPOSURE) for start, end in breaks)]
        yield piece, slice(SHARED_ROWS if index else 0, None), unseen


def _errors(flight: Trajectory, gap: Array) -> dict[str, Array]:
    """For each row, by the name of their mean. NaN where a row does not count."""
    hovering = (gap > HOVER_GAP) & (flight.parked == 0)
    return {
        "tracking_mse": np.square(flight.position - flight.reference).sum(1),
        "localization_error": np.linalg.norm(flight.position - flight.estimate, axis=1),
        "heading_error": _angle(flight.heading, flight.estimated_heading),
        "roll_error": np.where(hovering, roll_errors(flight), np.nan),
        "time_on_wall": gap <= HOVER_GAP,
    }


def _margins(rig: Rig, top: float, flight: Trajectory, measures: Array) -> list[Margin]:
    gap, pull, dexterity, wrist = measures
    steps = np.diff(flight.time)[:, None]
    speeds, middles = np.diff(flight.angles, axis=0) / steps, flight.time[1:, None] - steps / 2
    # Over four rows, as the rounding in the file would swamp a shorter difference.
    stride = min(4, len(speeds) - 1)
    accelerations = (speeds[stride:] - speeds[:-stride]) / (middles[stride:] - middles[:-stride])
    epm_speed = np.linalg.norm(np.diff(flight.epm, axis=0) / steps, axis=1)
    arm, epm = rig.arm, rig.epm
    return [
        Margin("wall penetration", "m", max(-gap.min(), 0.0), rig.wall.max_penetration, False),
        Margin("magnetic pull", "N", pull.max(), rig.wall.max_pull, False),
        Margin("joint angle", "rad", np.abs(flight.angles).max(), arm.joint_range, False),
        Margin("joint speed", "rad/s", np.abs(speeds).max(), arm.joint_speed, False),
        Margin("joint acceleration", "rad/s²", np.abs(accelerations).max(), arm.joint_acceleration, False, 0.05),
        Margin("EPM speed", "m/s", epm_speed.max(), epm.max_speed, False),
        Margin("manipulability", "", dexterity.min(), arm.min_manipulability, True),
        Margin("EPM above the stomach", "m", flight.epm[:, 2].min() - top, epm.clearance, True),
        Margin("wrist above the stomach", "m", wrist.min() - top, epm.wrist_clearance, True),
    ]


def roll_errors(flight: Trajectory) -> Array:
    """The angle about the true camera axis between the true and the estimated up direction."""
    along = np.sum(flight.estimated_up * flight.heading, axis=1, keepdims=True)
    return _angle(flight.up, flight.estimated_up - along * flight.heading)


def _angle(first: Array, second: Array) -> Array:
    return 2 * np.arcsin(np.linalg.norm(normalized(first) - normalized(second), axis=1).clip(max=2) / 2)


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
