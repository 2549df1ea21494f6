"""The choices that make up one scan. Light enough for the command line to import."""

from dataclasses import dataclass
from enum import StrEnum

SHIPPED = "shipped"
LIVE_BACKENDS = ("emulated", "hardware")  # on the wall clock; the others step in lockstep


class PlannerName(StrEnum):
    AUTO = "auto"  # the optimizer, starting from the policy's paths as well as its own
    POLICY = "policy"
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
    planner: PlannerName = PlannerName.AUTO
    controller: ControllerName = ControllerName.ADP
    profile: ProfileName = ProfileName.FAST
    policy: str = SHIPPED  # or the absolute path of a file from `capsule-nav train policy`
    perception: bool = True
