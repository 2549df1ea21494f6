"""What makes a bag stand alone: its version, the files that its rig names, and its stomachs to the last digit."""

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

Mesh = tuple[Array, Array]  # vertices and faces


def manifest_text(job: ScanJob) -> str:
    files = {}
    for section, name in FILE_SETTINGS:
        if path := getattr(getattr(job.rig, section), name):
            with suppress(OSError):  # then this scan does not use it
                files[f"{section}.{name}"] = base64.b64encode(path.read_bytes()).decode()
    stomachs = {
        name: {"vertices": stomach.vertices.tolist(), "faces": stomach.faces.tolist()}
        for name, stomach in (("planned", job.stomach), ("actual", job.actual))
        if stomach
    }
    return json.dumps({"format_version": FORMAT_VERSION, "files": files, "stomachs": stomachs}, separators=(",", ":"))


@dataclass(frozen=True)
class Manifest:
    files: dict[str, bytes] = field(default_factory=dict)  # by the setting's dotted name
    stomachs: dict[str, Mesh] = field(default_factory=dict)  # "planned", and "actual" if the simulator held another

    @classmethod
    def read(cls, text: str, bag: Path) -> Self:
        try:
            values = json.loads(text)
            version = values["format_version"]
            if version == FORMAT_VERSION:
                files = {name: base64.b64decode(content) for name, content in values["files"].items()}
                stomachs = {
                    name: (np.array(mesh["vertices"], float), np.array(mesh["faces"], int))
                    for name, mesh in values.get("stomachs", {}).items()
                }
                return cls(files, stomachs)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{bag}: its manifest is damaged") from error
        raise InputError(f"{bag}: has format version {version}, and this release reads up to {FORMAT_VERSION}")
