"""A flight to some goals in the twin, from the check of each to the run folder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from trimesh.sample import sample_surface

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.errors import InputError
from capsule_nav.planning.approach import ranked_viewpoints
from capsule_nav.planning.goals import Goal, described, goal_at, goal_frames, spot_near
from capsule_nav.planning.itinerary import Itinerary
from capsule_nav.runs import folder
from capsule_nav.runs.interrupts import noted_interrupts
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.preparation import prepare
from capsule_nav.runs.scan import Progress, run_scan
from capsule_nav.vectors import Array


def checked_goal(job: ScanJob, point: Array, frame: str) -> Goal:
    """On the stomach as planned. Raises InputError if it is not on the wall, or has no viewpoint."""
    try:
        goal = goal_at(point, frame, goal_frames(job.rig, job.from_file))
        ranked_viewpoints(job.scene, spot_near(job.stomach, goal.point), job.scene.limits.yaw_middle)
    except InputError as refusal:
        raise InputError(f"the goal {described(point, frame)}: {refusal}") from refusal
    return Goal(goal.point, goal.asked, as_planned=True)


def random_goals(stomach: Stomach, count: int, rng: np.random.Generator) -> list[Goal]:
    """Drawn uniformly by area, whether they can be seen or not."""
    points = sample_surface(stomach.mesh, count, seed=int(rng.integers(2**32)))[0]
    return [Goal(np.array(point), described(point, "base"), as_planned=True) for point in points]


def run_goals(
    job: ScanJob,
    goals: Sequence[Goal],
    hold: float,
    out: Path,
    overwrite: bool = False,
    progress: Progress = lambda stage, share: None,
) -> folder.Summary:
    """Holds each goal for `hold` seconds. Ctrl-C ends the flight, and the folder keeps what was flown."""
    prepare(job, out, overwrite, lambda note: None, {"goals_asked": len(goals)})
    itinerary = Itinerary(job.scene, goals, hold, job.options.perception)

    def flying(stage: str, share: float) -> None:
        progress(*(("Flying", itinerary.share_sent) if stage == "Scanning" else (stage, share)))

    with noted_interrupts() as interrupts:
        run_scan(job, out, flying, interrupts, itinerary)
    return folder.read_summary(out)
