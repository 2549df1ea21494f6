"""`trajectory.csv`: written row by row as a scan runs, so that an interrupted one keeps what it had."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from capsule_nav.arm.kinematics import arm_model, forward
from capsule_nav.runs.loop import Step
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArmState, TrueState
from capsule_nav.vectors import Array, normalized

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
}
COLUMNS = " ".join(GROUPS.values()).split()
HEADER = ",".join(COLUMNS) + "\n"
_ROW = ",".join(["%.6f"] * len(COLUMNS)) + "\n"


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

    @classmethod
    def read(cls, path: Path) -> Self:
        # A killed writer may have left half a row after the last line end.
        lines = path.read_text().split("\n")[1:-1]
        table = np.loadtxt(lines, delimiter=",", ndmin=2) if lines else np.empty((0, len(COLUMNS)))
        groups = np.split(table, np.cumsum([len(names.split()) for names in GROUPS.values()])[:-1], axis=1)
        return cls(*((group[:, 0] if group.shape[1] == 1 else group).copy() for group in groups))


class RowMaker:
    """Turns steps into lines. Estimates come once a period, and are interpolated to the rows in between."""

    def __init__(self, rig: Rig) -> None:
        self._arm = arm_model(rig)
        self._time, self._estimate = -1.0, np.full(10, np.nan)

    def lines(self, step: Step) -> str:
        now, estimate = step.arm[-1].time, np.full(10, np.nan)
        if (capsule := step.capsule) is not None:
            estimate = np.concatenate([capsule.position, capsule.heading, capsule.rotation[:, 2], [capsule.roll_sigma]])
        change = np.nan_to_num(estimate - self._estimate) / (now - self._time)
        self._time, self._estimate = now, estimate
        lines = ""
        for index, arm in enumerate(step.arm):
            known = estimate + change * (arm.time - now)
            truth = step.truth[index] if step.truth else self._as_estimated(arm, known)
            if np.isnan(truth.position[0]):
                continue
            goal = step.reference.at(truth.time) if step.reference else None
            position, parked = (goal.position, goal.parked) if goal else ((np.nan,) * 3, np.nan)
            magnets = truth.position, truth.heading, truth.epm, normalized(truth.epm_moment)
            row = np.concatenate(
                [[truth.time], *magnets, arm.angles, position, known[:3], truth.up, known[3:], [parked]]
            )
            lines += _ROW % tuple(row.tolist())
        return lines

    def _as_estimated(self, arm: ArmState, known: Array) -> TrueState:
        pose = forward(self._arm, arm.angles)
        heading, up = normalized(known[3:9].reshape(2, 3))
        return TrueState(arm.time, known[:3], heading, up, np.array(pose.epm), np.array(pose.moment))
