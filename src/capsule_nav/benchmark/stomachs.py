"""Where a benchmark's stomachs come from."""

from dataclasses import dataclass, replace
from pathlib import Path

from capsule_nav.anatomy.generator import generate_stomach
from capsule_nav.anatomy.loading import LABEL_SUFFIXES, LoadedStomach, load_stomach
from capsule_nav.anatomy.mesh_files import MESH_SUFFIXES
from capsule_nav.benchmark.fingerprints import file_hash
from capsule_nav.benchmark.jobs import Here
from capsule_nav.errors import InputError
from capsule_nav.settings.rig import Rig


@dataclass(frozen=True)
class Generated:
    seed: int

    @property
    def name(self) -> str:
        return f"generated-{self.seed}"

    @property
    def files(self) -> list[Path]:
        return []

    def relocated(self, here: Here) -> "Generated":
        return self

    def fingerprint(self) -> str:
        return self.name

    def load(self, rig: Rig) -> LoadedStomach:
        return LoadedStomach(generate_stomach(self.seed, rig), f"Generated stomach, seed {self.seed}")


@dataclass(frozen=True)
class StomachFile:
    path: Path
    label: str | None = None
    units: str | None = None
    volume: float | None = None

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def files(self) -> list[Path]:
        return [self.path]

    def relocated(self, here: Here) -> "StomachFile":
        return replace(self, path=here(self.path))

    def fingerprint(self) -> str:
        return f"{file_hash(self.path)} {self.label} {self.units} {self.volume}"

    def load(self, rig: Rig) -> LoadedStomach:
        return load_stomach(self.path, rig, label=self.label, units=self.units, volume=self.volume)


Source = Generated | StomachFile


def stomach_files(folder: Path, label: str | None, units: str | None, volume: float | None) -> list[StomachFile]:
    """`label` goes to the label maps and `units` to the meshes."""
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from error
    files = []
    for path in paths:
        if path.name.lower().endswith(MESH_SUFFIXES):
            files.append(StomachFile(path, None, units, volume))
        elif path.name.lower().endswith(LABEL_SUFFIXES):
            files.append(StomachFile(path, label, None, volume))
    if not files:
        raise InputError(f"{folder}: holds no stomach ({', '.join(MESH_SUFFIXES + LABEL_SUFFIXES)})")
    return files
