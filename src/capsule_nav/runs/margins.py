"""How near a flight came to each limit of the rig."""

import math
from dataclasses import dataclass

import numpy as np

from capsule_nav.anatomy.tether import paid_out, tether_lengths
from capsule_nav.anatomy.wall import Wall, wall_gap
from capsule_nav.arm.kinematics import ArmModel, arm_model, forward, lowest_wrist, manipulability
from capsule_nav.jit import kernel
from capsule_nav.magnetics.dipole import MU0_OVER_4PI, dipole_force
from capsule_nav.magnetics.flight import FlightModel, flight_model
from capsule_nav.runs.trajectory import Trajectory
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array, as_vec, norm, row, sub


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


class MarginLog:
    def __init__(self, rig: Rig, wall: Wall, top: float) -> None:
        self._rig, self._wall, self._top, self._model = rig, wall, top, flight_model(rig)
        self._lengths = tether_lengths(wall, rig.tether) if rig.tether.length else None
        self._yaw, self._twist = math.nan, 0.0
        self.margins: list[Margin] = []

    def add(self, piece: Trajectory, fresh: slice) -> Array:
        """Takes the next piece and its rows that were not in the last. Returns each row's gap to the wall."""
        poses = piece.time, piece.position, piece.heading, piece.epm, piece.epm_axis, piece.angles
        measures = _measure(self._model, arm_model(self._rig), self._wall, *poses)
        latest = _margins(self._rig, self._top, piece, measures) + self._tether_margins(piece, fresh)
        self.margins = list(map(Margin.or_worse, latest, self.margins or latest))
        return measures[0]

    def _tether_margins(self, piece: Trajectory, fresh: slice) -> list[Margin]:
        tether, lengths, shape = self._rig.tether, self._lengths, (self._model.half_span, self._model.radius)
        if tether.length is None or lengths is None:
            return []
        held = piece.parked == 0  # once let go, the capsule may hang on its tether
        poses = zip(piece.position[held], piece.heading[held], strict=True)
        drawn = [paid_out(lengths, as_vec(centre), as_vec(heading), *shape)[0] for centre, heading in poses]
        yaws = np.arctan2(piece.heading[fresh, 1], piece.heading[fresh, 0])
        yaws = np.unwrap([yaws[0] if math.isnan(self._yaw) else self._yaw, *yaws])
        twists = self._twist + yaws - yaws[0]
        self._yaw, self._twist = yaws[-1], twists[-1]
        return [
            Margin("tether paid out", "m", max(drawn, default=0.0), tether.length, False),
            Margin("tether twist", "rad", np.abs(twists).max(), tether.twist_limit, False),
        ]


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
