"""The folder of one training: what was asked for, how far it has got, and what it made."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from capsule_nav.errors import InputError
from capsule_nav.settings.files import overlaid
from capsule_nav.settings.rig import load_rig

FORMAT_VERSION = 1
STATUS, CHECKPOINT, REPLAY, POLICY, CURVES = (
    "training.json",
    "checkpoint.zip",
    "replay.pkl",
    "policy.onnx",
    "tensorboard",
)


@dataclass
class Status:
    request: dict[str, Any]
    format_version: int = FORMAT_VERSION
    finished: bool = False
    steps: int = 0
    minutes: float = 0.0  # of learning, by the clock
    cpu_minutes: float = 0.0
    # Means over the episodes that ended since the row before: steps so far, return, coverage, seconds.
    curve: list[list[float]] = field(default_factory=list)


def open_folder(folder: Path, request: dict[str, Any]) -> Status:
    """A new training, or the same one where it was left. Any other use of the folder is refused."""
    try:
        if not (folder / STATUS).exists():
            folder.mkdir(parents=True, exist_ok=True)
            if any(folder.iterdir()):
                raise InputError(f"{folder}: is not empty and holds no training; name another folder")
            return Status(request)
        status = Status(**json.loads((folder / STATUS).read_text()))
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from error
    except (ValueError, TypeError) as error:
        raise InputError(f"{folder / STATUS}: not the record of a training") from error
    if status.format_version != FORMAT_VERSION:
        raise InputError(f"{folder / STATUS}: has format {status.format_version}, not {FORMAT_VERSION}")
    # Settings that the rig has gained since the training began count as their defaults.
    asked = overlaid({"rig": load_rig().model_dump(mode="json")}, status.request)
    if changed := [key for key in request if asked.get(key) != request[key]]:
        raise InputError(f"{folder}: holds a training that differs in {', '.join(changed)}; name another folder")
    return status


def write_status(folder: Path, status: Status) -> None:
    write_whole(folder / STATUS, lambda path: path.write_text(json.dumps(asdict(status))))


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """A kill leaves the old file or the new one, never half of one."""
    partial = path.with_stem(f"{path.stem}.partial")
    write(partial)
    partial.replace(path)
