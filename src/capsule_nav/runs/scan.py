"""A scan in one process, from a new run folder to its report."""

from collections.abc import Callable, Sized
from contextlib import suppress
from pathlib import Path

from capsule_nav.runs.folder import RunWriter
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import fly

Progress = Callable[[str, float], None]  # a stage's name, and the share of it that is done


def run_scan(
    job: ScanJob, folder: Path, progress: Progress = lambda stage, share: None, interrupts: Sized = ()
) -> None:
    """Anything in `interrupts` ends the flight early. However it ends, the folder is completed with what was flown."""

    def advance(stage: str, share: float) -> None:
        if interrupts:
            raise KeyboardInterrupt
        progress(stage, share)

    writer = RunWriter(folder, job)
    try:
        with suppress(KeyboardInterrupt):
            for step in fly(job, planner=job.planner(lambda share: advance("Planning", share))):
                writer.add(step)
                if step.reference is not None:
                    advance("Scanning", step.arm[-1].time / step.reference.end)
    finally:
        progress("Reporting", 0.0)
        writer.finish()
