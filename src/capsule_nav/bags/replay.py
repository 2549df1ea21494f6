"""Feeds a bag's raw readings through localisation, perception and coverage again, into a run folder."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from capsule_nav.bags.cycles import Cycle
from capsule_nav.bags.opening import RecordedScan
from capsule_nav.bags.topics import STATUS
from capsule_nav.errors import InputError
from capsule_nav.runs import folder
from capsule_nav.runs.loop import Step
from capsule_nav.runs.scan import Progress
from capsule_nav.signals import CapsuleState, Percept

Sensed = tuple[Cycle, CapsuleState | None, Percept | None]


def replay(
    scan: RecordedScan, out: Path, overwrite: bool = False, progress: Progress = lambda stage, share: None
) -> bool:
    """Returns false if Ctrl-C ended it early. The folder is then completed with what was replayed."""
    steps = _steps(sensed(scan), scan.choices.truth)
    first = next(steps, None)  # whatever cannot be read is refused before the folder is touched
    if first is None:
        raise InputError(" ".join([f"{scan.path}: holds no control cycle after the scan's start.", *scan.notes()]))
    create_folder(scan, out, overwrite)
    writer = folder.RunWriter(
        out, scan.job if scan.job.rig == scan.named_rig else replace(scan.job, rig=scan.named_rig)
    )
    end, whole = max(scan.end, 1e-3), False
    with suppress(KeyboardInterrupt):
        for step in chain([first], steps):
            writer.add(step)
            progress("Replaying", step.arm[-1].time / end)
        whole = True
    progress("Reporting", 0.0)
    # A bag of raw sensors alone does not say how its scan ended.
    ended = {"status": "finished"} if whole and STATUS not in scan and not scan.damage else {}
    writer.finish(extra=ended | {"notes": scan.notes() + ([] if whole else ["The replay was stopped early."])})
    return whole


def create_folder(scan: RecordedScan, out: Path, overwrite: bool) -> None:
    if any(file.resolve().is_relative_to(out.resolve()) for file in scan.files):
        raise InputError(f"{out} holds the bag itself; choose another folder")
    extra = {
        "capsule_columns": "truth" if scan.choices.truth else "estimate",
        "recorded_backend": scan.backend,
        "replayed_images": scan.choices.images and scan.job.options.perception,
        "configuration": scan.named_rig.model_dump(mode="json"),
    }
    folder.create(out, scan.job, overwrite, extra=extra)


def sensed(scan: RecordedScan) -> Iterator[Sensed]:
    """Each cycle, with the estimate and the percept that is in force."""
    if scan.choices.images:
        sensing = scan.job.sensing()
        for cycle in scan.cycles():
            yield cycle, *sensing.update(cycle.arm, cycle.frames, cycle.images)
        return
    localizer, percept = scan.job.localizer(), None
    for cycle in scan.cycles():
        capsule = localizer.update(cycle.arm, cycle.frames)
        for percept in cycle.percepts:
            localizer.register(percept.registration)
        yield cycle, capsule, percept


def _steps(cycles: Iterable[Sensed], with_truth: bool) -> Iterator[Step]:
    for cycle, capsule, percept in cycles:
        truth = [state for state, _ in cycle.truth if state.time >= 0]
        arm = [state for state in ([arm for _, arm in cycle.truth] if with_truth else cycle.arm) if state.time >= 0]
        if arm:
            yield Step(truth, arm, capsule, cycle.reference, cycle.status, percept, cycle.images)
