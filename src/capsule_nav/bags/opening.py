"""From a bag to the scan that it recorded: its rig, files, options and stomach."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import trimesh

from capsule_nav.anatomy.loading import LoadedStomach
from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.bags.contents import Contents
from capsule_nav.bags.cycles import Cycles
from capsule_nav.bags.manifest import Manifest
from capsule_nav.bags.topics import CONFIGURATION, IMAGE, MANIFEST, PERCEPT, STATUS, STOMACH, TRUTH
from capsule_nav.errors import InputError
from capsule_nav.runs import folder
from capsule_nav.runs.job import ScanJob
from capsule_nav.settings.rig import FILE_SETTINGS, Rig, load_rig
from capsule_nav.settings.scan import ScanOptions
from capsule_nav.vectors import Array

_SENSING = ("array", "camera")  # the sections whose files a replay cannot do without


@dataclass(frozen=True)
class Choices:
    """How a replay departs from what was recorded."""

    rig: Path | None = None  # laid over the recorded rig
    stomach: Callable[[Rig], LoadedStomach] | None = None
    remaps: Sequence[str] = ()
    images: bool = True  # without them, the recorded percepts stand
    truth: bool = False  # score the simulator's true poses, not the estimates


class RecordedScan(Contents):
    """Raises InputError if the bag lacks what the choices need. Use it in a `with`: `job` names temporary files."""

    def __init__(self, path: Path, choices: Choices) -> None:
        super().__init__(path, choices.remaps)
        self.choices = choices
        with self.closed_on_error():
            self._summary = self._read_summary()
            self._recorded, options = self._read_settings()
            manifest = Manifest.read(self.first(MANIFEST).data, path) if MANIFEST in self else Manifest()
            self.named_rig = load_rig(choices.rig, self._recorded)  # with the files' names as they were
            rig = self._with_files(self.named_rig, manifest)
            if choices.images and options.perception:
                self.require(IMAGE, otherwise="; --no-images replays without the camera")
            options = replace(options, perception=(IMAGE if choices.images else PERCEPT) in self)
            actual = None
            if choices.truth:
                self.require(TRUTH, otherwise="; --truth is for simulated scans")
                actual = self._stomach_of(*manifest.stomachs["actual"]) if "actual" in manifest.stomachs else None
            planned = self._read_stomach(rig, manifest)
            self.job = ScanJob(rig, planned.stomach, options, planned.summary, actual, "replay")

    @property
    def backend(self) -> str | None:
        """That of the recorded scan."""
        return self._summary.get("backend")

    @property
    def runs_perception(self) -> bool:
        return self.choices.images and self.job.options.perception

    @property
    def ends_unannounced(self) -> bool:
        """A whole bag of raw sensors alone does not say how its scan ended, which then counts as finished."""
        return STATUS not in self and not self.damage

    def cycles(self) -> Cycles:
        also = [IMAGE if self.choices.images else PERCEPT] + [TRUTH] * self.choices.truth
        return Cycles(self, self.job.rig, also, as_recorded=self.job.rig.loop.rate == self._recorded.loop.rate)

    def _read_summary(self) -> folder.Summary:
        if self.choices.rig and CONFIGURATION not in self:
            return {"configuration": {}}
        self.require(CONFIGURATION, otherwise="; or give the rig with --rig")
        try:
            summary = json.loads(self.first(CONFIGURATION).data)
            known = summary["format_version"] in folder.READ_VERSIONS and isinstance(summary["configuration"], dict)
        except (ValueError, LookupError, TypeError):
            known = False
        if not known:
            raise InputError(f"{self.path}: this release cannot read the text on {self.names[CONFIGURATION]}")
        return summary

    def _read_settings(self) -> tuple[Rig, ScanOptions]:
        rig, options = folder.recorded_settings(self._summary, self.path)
        if self.backend == "hardware":  # which ignored them
            rig = rig.changed({"disturbances": {"position_noise": 0.0, "heading_noise": 0.0}})
        return rig, options

    def _with_files(self, rig: Rig, manifest: Manifest) -> Rig:
        """A path in a bag is never opened: it is another computer's, or its file may have changed since."""
        unpacked = Path(self.enter_context(TemporaryDirectory(prefix="capsule_nav_")))
        given = load_rig(self.choices.rig, self._without_files())
        for section, name in FILE_SETTINGS:
            setting = f"{section}.{name}"
            if not getattr(getattr(rig, section), name) or getattr(getattr(given, section), name):
                continue
            file: Path | None = unpacked / setting
            beside = self.files[0].resolve().parents[1] / folder.CALIBRATION
            if setting in manifest.files:
                (unpacked / setting).write_bytes(manifest.files[setting])
            elif setting == "array.calibration" and beside.is_file():
                file = beside
            elif section in _SENSING:
                raise InputError(f"{self.path}: does not hold the file that {setting} names; give it with --rig")
            else:
                file = None
            rig = rig.changed({section: {name: file}})
        return rig

    def _without_files(self) -> Rig:
        rig = self._recorded
        for section, name in FILE_SETTINGS:
            rig = rig.changed({section: {name: None}})
        return rig

    def _read_stomach(self, rig: Rig, manifest: Manifest) -> LoadedStomach:
        if self.choices.stomach:
            return self.choices.stomach(rig)
        if (mesh := manifest.stomachs.get("planned")) is None:
            self.require(STOMACH, otherwise="; or give the stomach with --stomach")
            corners = np.array([(point.x, point.y, point.z) for point in self.first(STOMACH).points]).reshape(-1, 3)
            vertices, indices = np.unique(corners, axis=0, return_inverse=True)
            mesh = vertices, np.resize(indices, (len(indices) // 3, 3))
        return LoadedStomach(self._stomach_of(*mesh), str(self._summary.get("stomach", "The bag's stomach")))

    def _stomach_of(self, vertices: Array, faces: Array) -> Stomach:
        with suppress(ValueError, IndexError):
            if np.ptp(vertices, axis=0).max() < 1.0 and trimesh.Trimesh(vertices, faces, process=False).is_volume:
                return Stomach.from_mesh(vertices, faces)
        raise InputError(f"{self.path}: its stomach is not a closed surface in metres; give one with --stomach")
