"""Which segment of a label map is the stomach."""

import re

from capsule_nav.anatomy.label_files import Segment
from capsule_nav.errors import InputError

_STOMACH_SIZED = 100e-6  # an oesophagus or a duodenum is smaller
_CLEARLY_LARGER = 1.8
_MAX_LISTED = 20


def choose_segment(segments: list[Segment], label: str | None, voxel_volume: float) -> tuple[Segment, str]:
    """The segment that `label` gives by number or name, or the evident one, and words for the choice."""
    if label is not None:
        wanted = label.strip().casefold()
        numbered = [s for s in segments if wanted.isdecimal() and s.value == int(wanted)]
        found = numbered or [s for s in segments if s.name and s.name.casefold() == wanted]
        if len(found) == 1:
            return found[0], f"label {found[0].value}"
        problem = f"{len(found)} segments match {label!r}" if found else f"no voxel has the label {label!r}"
    else:
        if len(segments) == 1:
            return segments[0], f"label {segments[0].value} (the only one)"
        for pattern in ("^stomach$", "stomach"):
            found = [s for s in segments if re.search(pattern, s.name, re.IGNORECASE)]
            if len(found) == 1:
                return found[0], f"label {found[0].value} (named stomach)"
        largest, second = _by_size(segments)[:2]
        unnamed = re.fullmatch(r"(Segment_\d+)?", largest.name)
        if unnamed and second.voxels < min(_STOMACH_SIZED / voxel_volume, largest.voxels / _CLEARLY_LARGER):
            return largest, f"label {largest.value} (clearly the largest; --label picks another)"
        problem = "it is not clear which label is the stomach"
    choices = [_describe(s, voxel_volume) for s in _by_size(segments)[:_MAX_LISTED]]
    more = f" and {len(segments) - _MAX_LISTED} smaller ones" if len(segments) > _MAX_LISTED else ""
    raise InputError(f"{problem}; choose with --label from {', '.join(choices)}{more}")


def _by_size(segments: list[Segment]) -> list[Segment]:
    return sorted(segments, key=lambda segment: -segment.voxels)


def _describe(segment: Segment, voxel_volume: float) -> str:
    name = f" {segment.name!r}" if segment.name else ""
    return f"{segment.value}{name} ({segment.voxels * voxel_volume * 1e6:.0f} mL)"
