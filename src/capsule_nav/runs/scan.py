"""A scan in one process, from a new run folder to its report."""

from collections.abc import Callable, Sized
from contextlib import suppress
from pathlib import Path

from capsule_nav.errors import PlugInError
from capsule_nav.planning.scan_planner import ScanPlanner
from capsule_nav.runs.folder import RunWriter
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import fly

Progress = Callable[[str, float], None]  # a stage's name, and the share of it that is done


def run_scan(
    job: ScanJob,
    folder: Path,
    progress: Progress = lambda stage, share: None,
    interrupts: Sized = (),
    planner: ScanPlanner | None = None,
) -> None:
    """Anything in `interrupts` ends the flight early. However it ends, the folder is completed with what was flown."""

    def advance(stage: str, share: float) -> None:
        if interrupts:
            raise KeyboardInterrupt
        progress(stage, share)

    writer, fault = RunWriter(folder, job), None
    try:
        with suppress(KeyboardInterrupt):
            for step in fly(job, planner=planner or job.planner(lambda share: advance("Planning", share))):
                writer.add(step)
                if step.reference is not None:
                    advance("Scanning", step.arm[-1].time / step.reference.end)
    except PlugInError as error:
        fault = error.fault
        raise
    finally:
        progress("Reporting", 0.0)
        writer.finish(fault)
