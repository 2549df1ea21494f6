"""Scores a flight: coverage, errors, and the margin to each limit."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from capsule_nav.anatomy.coverage import WallPoints, sample_wall, time_to_cover
from capsule_nav.anatomy.stomach import REGIONS, Stomach
from capsule_nav.anatomy.thin_folds import Poses, Spans, ThinFolds
from capsule_nav.anatomy.wall import Wall, with_peristalsis
from capsule_nav.runs.margins import Margin, MarginLog
from capsule_nav.runs.trajectory import SHARED_ROWS, Trajectory
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array, normalized

SCORING_POINTS = 60_000
HOVER_GAP = 0.001
HALF_EXPOSURE = 1 / 60
LONGEST_STEP = 0.1  # between rows; a longer one is a gap in a recording, in which nothing counts as seen


@dataclass(frozen=True, eq=False)
class Score:
    points: WallPoints
    seen_at: Array  # for each point; inf if it does not count as seen
    margins: list[Margin]
    figures: dict[str, float | None]  # SI units; None where there was nothing to measure
    region_coverage: dict[str, float]
    uncertain: Array  # which points were in view only from uncertain poses
    unreachable: Array  # which of the other unseen points no pose could have seen

    @property
    def missed(self) -> Array:
        """Which points could have been seen, and were never in view."""
        return np.isinf(self.seen_at) & ~self.uncertain & ~self.unreachable


def score(
    rig: Rig,
    stomach: Stomach,
    wall: Wall,
    flight: Trajectory,
    blind: Spans = (),
    tolerance: float | None = None,
    taken: Array | None = None,
) -> Score:
    """Needs at least three rows. No wall is marked unreachable yet.

    `tolerance` is for a flight whose capsule columns hold the estimate: the most `view_sigma` that counts as certain.
    `taken` holds the frames' times, if they are known.
    """
    wall = with_peristalsis(wall, rig.disturbances.peristalsis)
    tally, log = _Tally(rig, stomach, wall, SCORING_POINTS, taken), MarginLog(rig, wall, stomach.top)
    totals: defaultdict[str, Array] = defaultdict(lambda: np.zeros(2))  # each figure's sum and count
    for piece, fresh, unseen in _pieces(flight, blind):
        doubtful = () if tolerance is None else _doubtful_spans(piece, tolerance)
        tally.add((piece.time, piece.position, piece.heading), unseen, doubtful)
        for name, values in _errors(piece, log.add(piece, fresh)).items():
            known = values[fresh][np.isfinite(values[fresh])]
            totals[name] += known.sum(), len(known)
    means = {name: float(total / count) if count else None for name, (total, count) in totals.items()}
    if tolerance is not None:
        means |= dict.fromkeys(("localization_error", "heading_error", "roll_error"))
    seen, regions = np.isfinite(tally.seen_at), stomach.face_regions[tally.points.faces]
    figures = {
        "coverage": float(seen.mean()),
        "uncertain_share": float(tally.uncertain.mean()),
        "t97": time_to_cover(tally.seen_at, 0.97),
        "t99": time_to_cover(tally.seen_at, 0.99),
        "duration": float(flight.time[-1]),
    }
    by_region = {name: float(seen[regions == index].mean()) for index, name in enumerate(REGIONS)}
    return Score(
        tally.points, tally.seen_at, log.margins, figures | means, by_region, tally.uncertain, np.zeros_like(seen)
    )


def estimated_coverage(
    rig: Rig,
    stomach: Stomach,
    wall: Wall,
    flight: Trajectory,
    blind: Spans,
    tolerance: float,
    taken: Array | None = None,
) -> tuple[float, float]:
    """The seen and the uncertain share from the estimates alone, as on a real bench."""
    tally = _Tally(rig, stomach, wall, SCORING_POINTS // 3, taken)
    for piece, _, unseen in _pieces(flight, blind):
        if (known := np.isfinite(piece.estimate[:, 0])).sum() >= 2:
            poses = piece.time[known], piece.estimate[known], piece.estimated_heading[known]
            tally.add(poses, unseen, _doubtful_spans(piece, tolerance))
    return float(np.isfinite(tally.seen_at).mean()), float(tally.uncertain.mean())


def coverage_at(times: Array, seen_at: Array) -> Array:
    return np.searchsorted(np.sort(seen_at), times, side="right") / len(seen_at)


class _Tally:
    def __init__(self, rig: Rig, stomach: Stomach, wall: Wall, count: int, taken: Array | None) -> None:
        self.points = sample_wall(stomach, count)
        self._folds = ThinFolds(rig, stomach, wall, self.points, taken)
        self.seen_at, self._in_view = np.full(count, np.inf), np.zeros(count, bool)

    @property
    def uncertain(self) -> Array:
        return self._in_view & np.isinf(self.seen_at)

    def add(self, poses: Poses, blind: Spans, doubtful: Spans) -> None:
        seen_at = self._folds.first_seen(poses, blind)
        self._in_view |= np.isfinite(seen_at)
        if doubtful:
            seen_at = self._folds.first_seen(poses, [*blind, *doubtful])
        self.seen_at = np.minimum(self.seen_at, seen_at)


def _doubtful_spans(piece: Trajectory, tolerance: float) -> Spans:
    """From the last sure row before each run of uncertain ones to the first after it."""
    times = np.pad(piece.time, 1, constant_values=(-np.inf, np.inf))
    edges = np.flatnonzero(np.diff(np.pad(piece.view_sigma > tolerance, 1)))
    return list(zip(times[edges[::2]], times[edges[1::2] + 1], strict=True))


def _pieces(flight: Trajectory, blind: Spans) -> Iterator[tuple[Trajectory, slice, Spans]]:
    """Each piece, its rows that were not in the last, and the times whose frames it must not count."""
    for index, piece in enumerate(flight.pieces()):
        times = piece.time
        # A frame's sharpness takes the rows on either side of it. Only the flight's own ends do without.
        breaks = [(times[at], times[at + 1]) for at in np.flatnonzero(np.diff(times) > LONGEST_STEP)]
        breaks += [(-np.inf, times[0])] * (index > 0) + [(times[-1], np.inf)] * int(times[-1] != flight.time[-1])
        unseen = [*blind, *((start - HALF_EXPOSURE, end + HALF_EXPOSURE) for start, end in breaks)]
        yield piece, slice(SHARED_ROWS if index else 0, None), unseen


def _errors(flight: Trajectory, gap: Array) -> dict[str, Array]:
    """For each row, by the name of their mean. NaN where a row does not count."""
    hovering = (gap > HOVER_GAP) & (flight.parked == 0)
    return {
        "tracking_mse": np.square(flight.position - flight.reference).sum(1),
        "localization_error": np.linalg.norm(flight.position - flight.estimate, axis=1),
        "heading_error": _angle(flight.heading, flight.estimated_heading),
        "roll_error": np.where(hovering, roll_errors(flight), np.nan),
        "time_on_wall": gap <= HOVER_GAP,
    }


def roll_errors(flight: Trajectory) -> Array:
    """The angle about the true camera axis between the true and the estimated up direction."""
    along = np.sum(flight.estimated_up * flight.heading, axis=1, keepdims=True)
    return _angle(flight.up, flight.estimated_up - along * flight.heading)


def _angle(first: Array, second: Array) -> Array:
    return 2 * np.arcsin(np.linalg.norm(normalized(first) - normalized(second), axis=1).clip(max=2) / 2)
