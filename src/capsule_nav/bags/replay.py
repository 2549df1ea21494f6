"""Feeds a bag's raw readings through localisation, perception and coverage again, into a run folder."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from capsule_nav.bags.opening import RecordedScan
from capsule_nav.errors import InputError
from capsule_nav.runs import folder
from capsule_nav.runs.interrupts import noted_interrupts
from capsule_nav.runs.loop import Step
from capsule_nav.runs.scan import Progress
from capsule_nav.runs.sensing import Sensing


def replay(
    scan: RecordedScan, out: Path, overwrite: bool = False, progress: Progress = lambda stage, share: None
) -> bool:
    """Returns false if Ctrl-C ended it early. The folder is then completed with what was replayed."""
    create_folder(scan, out, overwrite)
    try:
        with noted_interrupts() as interrupts:
            return _fill_folder(scan, out, progress, interrupts)
    except OSError as error:
        raise InputError(f"cannot write to {out}: {error.strerror}") from error


def _fill_folder(scan: RecordedScan, out: Path, progress: Progress, interrupts: list[int]) -> bool:
    writer = folder.RunWriter(
        out, scan.job if scan.job.rig == scan.named_rig else replace(scan.job, rig=scan.named_rig)
    )
    end = max(scan.end, 1e-3)
    for step in takewhile(lambda _: not interrupts, steps(scan)):
        writer.add(step)
        progress("Replaying", step.arm[-1].time / end)
    whole = not interrupts
    progress("Reporting", 0.0)
    ended = {"status": "finished"} if whole and scan.ends_unannounced else {}
    writer.finish(extra=ended | {"notes": scan.notes() + ([] if whole else ["The replay was stopped early."])})
    return whole


def create_folder(scan: RecordedScan, out: Path, overwrite: bool) -> None:
    """What cannot be replayed is refused before the folder is touched."""
    if any(file.resolve().is_relative_to(out.resolve()) for file in scan.files):
        raise InputError(f"{out} holds the bag itself; choose another folder")
    if not any(step.capsule for step in steps(scan)):
        cause = "the capsule is never found after the scan's start; check the rig and its calibration."
        raise InputError(" ".join([f"{scan.path}: {cause}", *scan.notes()]))
    extra = {
        "notes": scan.notes(),
        "capsule_columns": "truth" if scan.choices.truth else "estimate",
        "recorded_backend": scan.backend,
        "replayed_images": scan.runs_perception,
        "configuration": scan.named_rig.model_dump(mode="json"),
    }
    folder.create(out, scan.job, overwrite, extra=extra)


def steps(scan: RecordedScan) -> Iterator[Step]:
    """From the scan's start on."""
    localizer, percept = scan.job.localizer(), None
    sensing = Sensing(localizer, scan.job.perceiver() if scan.runs_perception else None)
    for cycle in scan.cycles():
        images = [image.frame() for image in cycle.images[-1:]]
        capsule, seen = sensing.update(cycle.arm, cycle.frames, images)
        for percept in cycle.percepts:  # the recorded ones, in place of the images
            localizer.register(percept.registration)
        truth = [state for state, _ in cycle.truth if state.time >= 0]
        joints = [state for _, state in cycle.truth] if scan.choices.truth else cycle.arm
        if arm := [state for state in joints if state.time >= 0]:
            yield Step(truth, arm, capsule, cycle.reference, cycle.status, seen or percept, images)
