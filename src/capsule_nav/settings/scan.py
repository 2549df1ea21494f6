"""The choices that make up one scan. Light enough for the command line to import."""

from dataclasses import dataclass
from enum import StrEnum


class PlannerName(StrEnum):
    OPTIMIZER = "optimizer"


class ControllerName(StrEnum):
    ADP = "adp"
    PID = "pid"
    PAPER_PID = "paper-pid"
    FUZZY = "fuzzy"


class ProfileName(StrEnum):
    FAST = "fast"
    GENTLE = "gentle"


@dataclass(frozen=True)
class ScanOptions:
    seed: int = 0
    planner: PlannerName = PlannerName.OPTIMIZER
    controller: ControllerName = ControllerName.ADP
    profile: ProfileName = ProfileName.FAST
