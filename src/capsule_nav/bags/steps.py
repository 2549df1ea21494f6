"""On the wall clock, readings come at the devices' own times. The run folder wants rows at even ones, from zero."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TypeVar

import numpy as np

from capsule_nav.signals import ArmState, CapsuleState, TrueState
from capsule_nav.vectors import normalized

ROW_INTERVAL = 0.005
State = TypeVar("State", ArmState, TrueState)


@dataclass
class Resampler:
    """Add to `arm`, and to `truth` if there is a simulator, in order of time."""

    period: float
    has_truth: bool
    arm: list[ArmState] = field(default_factory=list)
    truth: list[TrueState] = field(default_factory=list)
    _periods: int = 0

    def periods(self, lag: float = 0.0) -> Iterator[tuple[list[TrueState], list[ArmState]]]:
        """The rows of each period that ended `lag` before the newest readings. The first has time zero alone."""
        streams: list[Sequence[ArmState | TrueState]] = [self.arm, self.truth] if self.has_truth else [self.arm]
        rows = max(round(self.period / ROW_INTERVAL), 1)
        while all(stream and stream[-1].time >= self._periods * self.period + lag for stream in streams):
            times = (self._periods + np.arange(1 - rows, 1) / rows) * self.period
            times, self._periods = times[times >= 0].tolist(), self._periods + 1
            truth = [_at(self.truth, time) for time in times] if self.has_truth else []
            truth = [replace(each, heading=normalized(each.heading), up=normalized(each.up)) for each in truth]
            yield truth, [_at(self.arm, time) for time in times]


def carried_to(capsule: CapsuleState, time: float, longest: float) -> CapsuleState:
    """The estimate moved on by its velocity, for at most `longest`."""
    step = 0.0 if capsule.lost else min(time - capsule.time, longest)
    return replace(capsule, time=time, position=capsule.position + step * capsule.velocity)


def _at(states: list[State], time: float) -> State:
    """Drops the states that later times will not need."""
    while len(states) > 2 and states[1].time <= time:
        del states[0]
    earlier, later = states[0], states[min(1, len(states) - 1)]
    share = min(max((time - earlier.time) / max(later.time - earlier.time, 1e-9), 0.0), 1.0)
    pairs = ((getattr(earlier, each.name), getattr(later, each.name)) for each in fields(earlier)[1:])
    return type(earlier)(time, *(first + share * (second - first) for first, second in pairs))
