"""A bag's camera frames with their estimated poses, for training on a lab's own footage."""

from collections.abc import Iterator
from pathlib import Path

from capsule_nav.bags.cycles import Image
from capsule_nav.bags.opening import Choices, RecordedScan
from capsule_nav.bags.topics import IMAGE
from capsule_nav.optics import View
from capsule_nav.perception.frame_check import FrameCheck
from capsule_nav.perception.perceiver import PoseHistory
from capsule_nav.settings.rig import Rig


def bag_rig(path: Path, rig_file: Path | None = None) -> Rig:
    with RecordedScan(path, Choices(rig_file)) as scan:
        return scan.named_rig


def bag_views(path: Path, rig_file: Path | None = None) -> Iterator[View]:
    """In order of time, without frames that show nothing or have no pose. `rig_file` is laid over the bag's rig."""
    with RecordedScan(path, Choices(rig_file)) as scan:
        scan.require(IMAGE)
        rig, localizer = scan.job.rig, scan.job.localizer()
        check, history = FrameCheck(rig), PoseHistory(rig)
        for cycle in scan.cycles():
            if (capsule := localizer.update(cycle.arm, cycle.frames)) is not None:
                history.poses.append(capsule)
            for frame in map(Image.frame, cycle.images):
                if check.trouble(frame) is None and (view := history.view_of(frame)):
                    yield view
