"""A short flight in the twin before a scan on the wall clock, so that no kernel is first needed in the real one."""

import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial

import numpy as np
from numba.core import event

from capsule_nav.arm.kinematics import arm_model
from capsule_nav.control.adp import BATCH, Adp
from capsule_nav.control.laws import feedback_law
from capsule_nav.devices.tool_pose import matched_angles, tool_pose
from capsule_nav.errors import InputError
from capsule_nav.planning.adjustments import following, glide_to
from capsule_nav.planning.approach import plan_approach
from capsule_nav.planning.goals import spot_near
from capsule_nav.planning.legs import Outlook
from capsule_nav.planning.lookout import LANDMARKS
from capsule_nav.planning.manoeuvres import look_round, look_round_on_the_floor
from capsule_nav.planning.optimizer import Effort, Round
from capsule_nav.planning.placed_scene import PlacedScene
from capsule_nav.planning.scan_planner import ScanPlanner
from capsule_nav.reference import PARKED
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import Step, fly
from capsule_nav.safety.arming import plan_arming
from capsule_nav.safety.operation import Refused
from capsule_nav.signals import Placement, Registration

SKETCH = Effort(200, (Round(1, 20, (0.015, 0.004), (0.002, 0.0001)),), wall_worth=35.0, margin=0.0012, least_gain=8.0)
STEERED_CYCLES = 20
LONGEST = 12.0  # s of flight
KERNEL = "kernel "


@lru_cache(1)
def rehearse(job: ScanJob) -> None:
    """Lift-off, a pause, manual flight and a retreat are flown. The other legs are only planned."""
    first, last = _flown(job)
    if first.capsule is None or last.reference is None or last.capsule is None:
        return
    with suppress(Refused):
        plan_arming(job.flown_rig, job.stomach.vertices, last.arm[-1], first.capsule)
    scene, reference, now = job.scene, last.reference, last.arm[-1].time
    flown = np.array([[now, *last.capsule.position, *last.capsule.heading]])
    outlook, pose = Outlook(scene, flown, [], reference, np.random.default_rng(0)), reference.samples[-1, :PARKED]
    outlook.next_leg(False, ())
    outlook.to_nearest(LANDMARKS)
    with suppress(InputError):
        plan_approach(scene, pose, spot_near(scene.stomach, scene.stomach.fundus))
    look_round(scene, pose)
    look_round_on_the_floor(scene, pose, now)
    glide_to(reference, now, 1.0, last.capsule.position)
    registration = Registration(1, Placement(shift=np.array([1e-3, 0.0, 0.0])), job.stomach.top)
    if placed := PlacedScene(scene, scene).registered(registration):
        following(reference, now, registration.placement, placed.scene)
    job.supervisor().register(registration)
    feedback = feedback_law(job.options.controller, job.rig, np.random.default_rng(0))
    for _ in range(BATCH + 1):  # it learns only after a long, quiet hover
        feedback.correction(np.zeros((3, 4)), free=True)
        if isinstance(feedback, Adp):
            feedback.learn()
    _sense_badly(job)
    model, angles = arm_model(job.rig), last.arm[-1].angles
    matched_angles(model, angles, tool_pose(model, angles))


def _sense_badly(job: ScanJob) -> None:
    """Frames with a wild sensor, and with no capsule."""
    localizer, readings = job.localizer(), job.twin().at_rest(3)
    readings.frames[1].field[0] += 0.1 * job.rig.array.full_scale
    readings.frames[2].field[:] = 0.0
    localizer.update(readings.arm, readings.frames)


def _flown(job: ScanJob) -> tuple[Step, Step]:
    planner = ScanPlanner(job.scene, partial(job.first_pass, effort=SKETCH), np.random.default_rng(0))
    planner.pause()
    steps, steered = fly(job, planner=planner), 0
    first = last = next(steps)
    for last in steps:
        if last.status.phase in ("paused", "manual"):
            planner.steer(np.zeros(3), 0.1, 0.0)
            steered += last.status.phase == "manual"
        if steered >= STEERED_CYCLES or last.arm[-1].time > LONGEST or last.status.fault:
            break
    planner.close()
    supervisor, arm = job.supervisor(), last.arm[-1]
    supervisor.update(job.servo().update(job.controller().update(None, arm, None, last.status), arm), arm, arm.time)
    supervisor.trip("rehearsal")
    supervisor.update(None, arm, arm.time)
    return first, last


def watch_kernels(note: Callable[[str], None]) -> None:
    """From now on, `note` is told which function has had to wait for a kernel to be compiled or loaded."""

    class Listener(event.Listener):
        def on_start(self, _: event.Event) -> None:
            callers = (frame for frame, _ in traceback.walk_stack(None))
            names = ((frame.f_globals.get("__name__", ""), frame.f_code.co_name) for frame in callers)
            note(".".join(next(name for name in names if name[0].startswith("capsule_nav") and name[0] != __name__)))

        def on_end(self, _: event.Event) -> None:
            pass

    event.register("numba:compiler_lock", Listener())
