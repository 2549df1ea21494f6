"""A bag's messages under the scan's own topics, in the order of their stamps."""

import difflib
import heapq
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from capsule_nav.bags import topics
from capsule_nav.bags.decoding import AFTER_STAMP, UNREADABLE, decoded, stamp_in
from capsule_nav.bags.readers import EPOCH, nanoseconds
from capsule_nav.bags.storage import Storage, Stream
from capsule_nav.bags.topics import FIELD, JOINTS, NAMESPACE, ZERO, Topic
from capsule_nav.errors import InputError

TOPICS = {topic.name: topic for topic in vars(topics).values() if isinstance(topic, Topic)}

SORTED_AT_ONCE = 3000  # messages: some seconds' worth, whatever the bag's length
LATE_IN_A_ROW = 1000  # more than this is no disorder, but a clock that began again
LONGEST_SCAN = 6 * 3600 * 10**9
_SECOND = 10**9
_KEPT_WHOLE = {topic.type for topic in TOPICS.values() if topic.latched}

Stamped = tuple[Topic, int, bytes]


class Contents(Storage):
    """Reads the bag through once, to learn what it holds. `remaps` are as for ROS: OURS:=THE_BAG'S."""

    def __init__(self, path: Path, remaps: Sequence[str] = ()) -> None:
        super().__init__(path)
        self.skipped: Counter[tuple[Topic, str]] = Counter()  # by topic and cause
        self._clock_restarted = False
        self._first: dict[Stream, bytes] = {}
        self._early_stamps: dict[Stream, list[int]] = {}
        self._last: dict[Stream, bytes] = {}
        with self.closed_on_error():
            self._survey()
            self.names = self._find_names(dict(map(_parse_remap, remaps)))
            self.require(JOINTS, FIELD)
            self.zero = self._find_zero()

    @contextmanager
    def closed_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise

    def __contains__(self, topic: Topic) -> bool:
        return bool(self._streams(topic))

    def require(self, *needed: Topic, otherwise: str = "") -> None:
        for topic in needed:
            if topic not in self:
                alike = sorted({stream.name for stream in self._last if stream.type == topic.type})
                advice = f"; if it is {' or '.join(alike[:4])}, give --remap {topic.name}:=NAME" if alike else ""
                causes = "".join(f"; {name} {damage}" for name, damage in self.damage.items())
                missing = f"no message on {self.names[topic]} ({topic.type})"
                raise InputError(f"{self.path}: {missing}{causes}{advice}{otherwise}")

    def first(self, topic: Topic) -> Any:
        """A latched topic's first message."""
        try:
            return decoded(topic, self._first[self._streams(topic)[0]])
        except UNREADABLE as error:
            raise InputError(f"{self.path}: the message on {self.names[topic]} is damaged") from error

    @property
    def end(self) -> float:
        """About when the recording ends, on the scan's clock."""
        return (max(stamp_in(self._last[stream]) for stream in self._streams(JOINTS)) - self.zero) / 1e9

    def in_order(self, wanted: Iterable[Topic]) -> Iterator[Stamped]:
        """Each stream's stamps rise. A message that is part of no stream comes a second ahead of its neighbours."""
        self.skipped.clear()
        ours = {stream: topic for topic in wanted for stream in self._streams(topic)}
        now, newest, late = 0, dict.fromkeys(ours.values(), 0), 0
        for stamp, _, topic, data in _sorted(self._stamped(ours)):
            if not topic.stream:
                yield topic, max(now, stamp), data
            elif stamp >= now and stamp > newest[topic]:
                now, newest[topic], late = stamp, stamp, 0
                yield topic, stamp, data
            elif stamp >= now:
                self.skipped[topic, "repeated a stamp"] += 1
            elif (late := late + 1) <= LATE_IN_A_ROW:
                self.skipped[topic, "came too late"] += 1
            else:
                self._clock_restarted = True
                return

    def notes(self) -> list[str]:
        """What was wrong with the part that has been read."""
        notes = [f"The bag is incomplete: {name} {damage}." for name, damage in self.damage.items()]
        if self._clock_restarted:
            notes.append("The bag's clock starts again, as for a second scan, which was not replayed.")
        skipped = sorted((self.names[topic], cause, count) for (topic, cause), count in self.skipped.items())
        return notes + [f"Left out of {name}: {count} that {cause}." for name, cause, count in skipped]

    def _survey(self) -> None:
        for stream, _, data in self.records():
            self._last[stream] = data[:AFTER_STAMP]
            if stream.type in _KEPT_WHOLE:
                self._first.setdefault(stream, data)
            elif stream.type == JOINTS.type:
                stamps = self._early_stamps.setdefault(stream, [])
                if len(stamps) < 5 and (stamp := stamp_in(data)):
                    stamps.append(stamp)

    def _find_names(self, remapped: dict[Topic, str]) -> dict[Topic, str]:
        """A whole scan may lie under another namespace, which the array's topic gives away."""
        held, suffix = {stream.name for stream in self._last}, f"/{FIELD.name}"
        spaces = {name.removesuffix(suffix) for name in held if name.endswith(suffix)}
        chosen = remapped.get(FIELD, "")
        space = chosen.removesuffix(suffix) if chosen.endswith(suffix) else NAMESPACE
        if not chosen and len(spaces) == 1:
            (space,) = spaces
        self.names = {topic: topic.full_name.replace(NAMESPACE, space, 1) for topic in TOPICS.values()} | remapped
        self.require(*remapped)
        return self.names

    def _find_zero(self) -> int:
        """The stamp at which the scan's clock reads zero."""
        if ZERO in self:
            return nanoseconds(self.first(ZERO).stamp)
        stamps = [stamp for stream in self._streams(JOINTS) for stamp in self._early_stamps[stream]]
        if not stamps:
            raise InputError(f"{self.path}: every message on {self.names[JOINTS]} is stamped zero")
        start = statistics.median_low(stamps)
        return EPOCH if start < LONGEST_SCAN else start

    def _streams(self, topic: Topic) -> list[Stream]:
        return [stream for stream in self._last if (stream.name, stream.type) == (self.names[topic], topic.type)]

    def _stamped(self, ours: dict[Stream, Topic]) -> Iterator[tuple[int, int, Topic, bytes]]:
        neighbour = 0
        for number, (stream, _, data) in enumerate(self.records()):
            if (topic := ours.get(stream)) is None:
                continue
            if not topic.stream:
                yield neighbour - _SECOND, number, topic, data
            elif (stamp := stamp_in(data)) and abs(stamp - self.zero) < LONGEST_SCAN:
                neighbour = stamp
                yield stamp, number, topic, data
            else:
                self.skipped[topic, "had a stamp of zero, or one hours from the scan"] += 1


def _sorted(items: Iterator[Any]) -> Iterator[Any]:
    heap: list[Any] = []
    for item in items:
        if len(heap) < SORTED_AT_ONCE:
            heapq.heappush(heap, item)
        else:
            yield heapq.heappushpop(heap, item)
    yield from sorted(heap)


def _parse_remap(text: str) -> tuple[Topic, str]:
    ours, _, theirs = text.partition(":=")
    if not theirs:
        raise InputError(f"--remap takes OURS:=THE_BAG'S, such as joint_states:=/ur/joint_states, not {text!r}")
    name = ours.removeprefix(f"{NAMESPACE}/")
    if name not in TOPICS:
        (closest,) = difflib.get_close_matches(name, TOPICS, n=1, cutoff=0)
        raise InputError(f"--remap: a scan has no topic '{ours}'; did you mean '{closest}'?")
    return TOPICS[name], "/" + theirs.lstrip("/")
