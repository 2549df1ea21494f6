"""What `capsule-nav doctor` observes. It only reads, so it cannot move the arm or stop a program."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from capsule_nav.devices.arm_reader import ArmReader, RobotReport
from capsule_nav.devices.array_driver import ArrayDriver, LineStatistics
from capsule_nav.devices.camera_driver import CameraDriver
from capsule_nav.errors import InputError
from capsule_nav.localization.pose_tracker import PoseTracker
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArmState, ArrayFrame, CameraFrame, PoseFix

WARM_UP = 0.5


@dataclass
class Observation:
    errors: dict[str, str] = field(default_factory=dict)  # by the part that failed
    arm: list[ArmState] = field(default_factory=list)
    report: RobotReport | None = None
    frames: list[ArrayFrame] = field(default_factory=list)
    line: LineStatistics = field(default_factory=LineStatistics)
    image: CameraFrame | None = None
    camera_rate: float = 0.0
    fixes: list[PoseFix | None] = field(default_factory=list)  # one for each frame that was tried
    delays: list[float] = field(default_factory=list)  # from a frame's stamp until the capsule was located in it


def observe(rig: Rig, seconds: float) -> Observation:
    """A part that fails is noted, and the others go on."""
    errors: dict[str, str] = {}

    def attempt(part: str, action: Callable[[], Any]) -> Any:
        try:
            return None if part in errors else action()
        except InputError as error:
            errors[part] = str(error)

    with ExitStack() as stack:
        tracker = attempt("calibration", lambda: PoseTracker(rig))
        arm = attempt("arm", lambda: stack.enter_context(ArmReader(rig)))
        array = attempt("array", lambda: stack.enter_context(ArrayDriver(rig)))
        camera = attempt("camera", lambda: stack.enter_context(CameraDriver(rig)))

        def watch(duration: float) -> Observation:
            seen, start, images = Observation(errors), time.monotonic(), camera.frames if camera else 0
            while time.monotonic() < start + duration:
                if (frames := attempt("array", lambda: array.read(rig.loop.period))) is None:
                    time.sleep(rig.loop.period)
                states = attempt("arm", lambda: arm.read()) or []
                seen.arm += states
                seen.frames += frames or []
                if tracker and "arm" not in errors:
                    for state in states:
                        tracker.add_arm(state)
                    if frames:
                        seen.fixes.append(tracker.locate(frames[-1]))
                        seen.delays.append(time.monotonic() - frames[-1].time)
            seen.camera_rate = (camera.frames - images) / (time.monotonic() - start) if camera else 0.0
            return seen

        # The first frames compile or load the localiser's kernels, and leave a backlog.
        watch(WARM_UP)
        watch(WARM_UP)
        seen = watch(seconds)
        seen.image = attempt("camera", lambda: camera.read(1.0))
        seen.report, seen.line = arm and arm.newest, array.statistics if array else seen.line
    return seen
