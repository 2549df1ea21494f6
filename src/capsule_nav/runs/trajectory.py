"""`trajectory.csv`: written row by row as a scan runs, so that an interrupted one keeps what it had."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from capsule_nav.arm.kinematics import arm_model, forward
from capsule_nav.localization.precision import Uncertainty
from capsule_nav.runs.loop import Step
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array

GROUPS = {
    "time": "t",
    "position": "x y z",
    "heading": "hx hy hz",
    "epm": "epm_x epm_y epm_z",
    "epm_axis": "epm_mx epm_my epm_mz",
    "angles": "q1 q2 q3 q4 q5 q6",
    "reference": "ref_x ref_y ref_z",
    "estimate": "est_x est_y est_z",
    "up": "up_x up_y up_z",
    "estimated_heading": "est_hx est_hy est_hz",
    "estimated_up": "est_up_x est_up_y est_up_z",
    "roll_sigma": "est_roll_sigma",
    "parked": "ref_parked",
    "view_sigma": "est_view_sigma",
}
COLUMNS = " ".join(GROUPS.values()).split()
HEADER = ",".join(COLUMNS) + "\n"
_ROW = ",".join(["%.6f"] * len(COLUMNS)) + "\n"

PIECE_ROWS, SHARED_ROWS, OUTLINE_ROWS = 4000, 200, 8000


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The columns by group, in the `base` frame. What was not yet estimated or planned is NaN."""

    time: Array
    position: Array
    heading: Array
    epm: Array
    epm_axis: Array
    angles: Array
    reference: Array
    estimate: Array
    up: Array
    estimated_heading: Array
    estimated_up: Array
    roll_sigma: Array
    parked: Array
    view_sigma: Array

    @classmethod
    def read(cls, path: Path) -> "Trajectory":
        return Trajectory(*_groups(list(_rows(path))))

    def pieces(self) -> Iterator["Trajectory"]:
        """The whole flight. Each piece begins with the last SHARED_ROWS of the one before."""
        yield self


@dataclass(frozen=True, eq=False)
class Outline(Trajectory):
    """A flight of any length in little memory: evenly spaced rows and the last, to draw it, and its pieces."""

    path: Path

    @classmethod
    def read(cls, path: Path) -> "Outline":
        count = sum(1 for _ in _rows(path))
        stride = math.ceil(count / OUTLINE_ROWS)
        rows = [row for index, row in enumerate(_rows(path)) if index % stride == 0 or index == count - 1]
        return Outline(**dict(zip(GROUPS, _groups(rows), strict=True)), path=path)

    def pieces(self) -> Iterator[Trajectory]:
        rows, shared = _rows(self.path), list[str]()
        while fresh := list(islice(rows, PIECE_ROWS)):
            yield Trajectory(*_groups(shared + fresh))
            shared = fresh[-SHARED_ROWS:]


def _rows(path: Path) -> Iterator[str]:
    with path.open() as file:
        # A killed writer may have left half a row after the last line end.
        yield from (line for line in islice(file, 1, None) if line.endswith("\n"))


def _groups(rows: list[str]) -> list[Array]:
    table = np.loadtxt(rows, delimiter=",", ndmin=2) if rows else np.empty((0, len(COLUMNS)))
    if table.shape[1] == len(COLUMNS) - 1:  # format 1
        table = np.column_stack([table, np.full(len(table), np.nan)])
    groups = np.split(table, np.cumsum([len(names.split()) for names in GROUPS.values()])[:-1], axis=1)
    return [(group[:, 0] if group.shape[1] == 1 else group).copy() for group in groups]


class RowMaker:
    """Turns steps into lines. Estimates come once a period, and are interpolated to the rows in between."""

    def __init__(self, rig: Rig) -> None:
        self._arm, self._uncertainty = arm_model(rig), Uncertainty(rig)
        self._time, self._estimate, self._sigma = -1.0, np.full(10, np.nan), math.nan

    def lines(self, step: Step) -> str:
        now, estimate = (step.capsule or step.arm[-1]).time, np.full(10, np.nan)
        sigma = math.nan
        if (capsule := step.capsule) is not None:
            estimate = np.concatenate([capsule.position, capsule.heading, capsule.rotation[:, 2], [capsule.roll_sigma]])
            # The rows lie between two estimates, and are no surer than the worse.
            sigma, self._sigma = self._sigma, self._uncertainty.view_sigma(capsule, step.arm[-1])
            sigma = max(self._sigma, sigma)
        change = 0.0 if math.isnan(self._estimate[0]) else (estimate - self._estimate) / (now - self._time)
        self._time, self._estimate = now, estimate
        lines = ""
        for index, arm in enumerate(step.arm):
            known = (estimate + change * (arm.time - now)).tolist()
            if step.truth:
                truth = step.truth[index]
                time, up = truth.time, truth.up.tolist()
                magnets = *truth.position, *truth.heading, *truth.epm, *_unit(truth.epm_moment)
            elif capsule is not None:
                time, up, pose = arm.time, _unit(known[6:9]), forward(self._arm, arm.angles)
                magnets = *known[:3], *_unit(known[3:6]), *pose.epm, *_unit(pose.moment)
            else:
                continue
            goal = step.reference.at(time) if step.reference else None
            position, parked = (goal.position, goal.parked) if goal else ((np.nan,) * 3, np.nan)
            angles = arm.angles.tolist()
            lines += _ROW % (time, *magnets, *angles, *position, *known[:3], *up, *known[3:], parked, sigma)
        return lines


def _unit(vector: Iterable[float]) -> list[float]:
    """NumPy takes ten times as long over three numbers."""
    length = math.hypot(*vector)
    return [part / length for part in vector]
