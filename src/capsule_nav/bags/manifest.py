"""What makes a bag stand alone: its version, the files that its rig names, and a simulated stomach that differs."""

import base64
import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from capsule_nav.errors import InputError
from capsule_nav.runs.job import ScanJob
from capsule_nav.settings.rig import FILE_SETTINGS
from capsule_nav.vectors import Array

FORMAT_VERSION = 2  # a bag of version 1 has no manifest


def manifest_text(job: ScanJob) -> str:
    files = {}
    for section, name in FILE_SETTINGS:
        if path := getattr(getattr(job.rig, section), name):
            with suppress(OSError):  # then this scan does not use it
                files[f"{section}.{name}"] = base64.b64encode(path.read_bytes()).decode()
    actual = base64.b64encode(job.actual.mesh.triangles.astype("<f8").tobytes()).decode() if job.actual else None
    return json.dumps({"format_version": FORMAT_VERSION, "files": files, "actual_stomach": actual})


@dataclass(frozen=True)
class Manifest:
    files: dict[str, bytes] = field(default_factory=dict)  # by the setting's dotted name
    actual_corners: Array | None = None  # three for each triangle

    @classmethod
    def read(cls, text: str, bag: Path) -> Self:
        try:
            values = json.loads(text)
            version = values["format_version"]
            if version == FORMAT_VERSION:
                files = {name: base64.b64decode(content) for name, content in values["files"].items()}
                actual = values["actual_stomach"]
                return cls(files, np.frombuffer(base64.b64decode(actual), "<f8").reshape(-1, 3) if actual else None)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{bag}: its manifest is damaged") from error
        raise InputError(f"{bag}: has format version {version}, and this release reads up to {FORMAT_VERSION}")
