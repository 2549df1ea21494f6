"""From array frames and the arm's joints to the capsule's state."""

from collections.abc import Callable

from capsule_nav.anatomy.wall import Wall
from capsule_nav.localization.motion_filter import MotionFilter
from capsule_nav.localization.pose_tracker import PoseTracker
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArmState, ArrayFrame, CapsuleState, PoseFix, Registration


class Localizer:
    def __init__(self, rig: Rig, wall: Wall, disturb: Callable[[PoseFix], PoseFix] = lambda fix: fix) -> None:
        """`disturb` lets a simulation add noise to each fix."""
        self._rig, self._wall, self._disturb = rig, wall, disturb
        self._tracker, self._lost_after = PoseTracker(rig), rig.safety.stale_after
        self._filter: MotionFilter | None = None
        self._planned_wall, self._revision, self._last_fix = wall, 0, 0.0

    def register(self, registration: Registration) -> None:
        if registration.revision == self._revision:
            return
        self._revision, self._wall = registration.revision, self._planned_wall.moved(registration.placement)
        if self._filter is not None:
            self._filter.move_wall(self._wall)

    def update(self, arm: list[ArmState], frames: list[ArrayFrame]) -> CapsuleState | None:
        """The state at the time of the newest arm state, or None until the capsule has first been found."""
        for state in arm:
            self._tracker.add_arm(state)
        fixes = [self._disturb(fix) for fix in map(self._tracker.locate, frames) if fix is not None]
        if fixes:
            if self._filter is None:
                self._filter = MotionFilter(self._rig, self._wall, fixes[0])
            elif fixes[0].time - self._last_fix > self._lost_after:
                self._filter.restart(fixes[0])
            self._last_fix = fixes[-1].time
        if self._filter is None:
            return None
        now = arm[-1].time
        lost = now - self._last_fix > self._lost_after
        if not lost:
            self._filter.update(arm[-1], fixes)
        return self._filter.state(now, lost)
