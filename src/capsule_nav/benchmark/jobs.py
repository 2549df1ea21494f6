"""What a scan or a training must offer to be done by a worker, on this machine or another."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from capsule_nav.errors import InputError
from capsule_nav.settings.rig import FILE_SETTINGS, Rig

Here = Callable[[Path], Path]  # where the worker has a job's folder, or one of its inputs
ATTEMPTS = 3  # at a job whose worker dies


class Job(Protocol):
    @property
    def path(self) -> Path:
        """The folder that it fills."""

    @property
    def inputs(self) -> list[Path]:
        """The files that it reads."""

    def work(self, here: Here) -> Any: ...


AnyJob = TypeVar("AnyJob", bound=Job)


class Failure(NamedTuple):
    status: Literal["refused", "crashed"]
    detail: str


DIED = Failure("crashed", f"its worker died {ATTEMPTS} times")


def attempt(job: Job, here: Here = Path) -> Any:
    """The job's result, or a Failure."""
    try:
        return job.work(here)
    except InputError as error:
        return Failure("refused", str(error))
    except Exception as error:
        traceback.print_exc()
        return Failure("crashed", " ".join(f"{type(error).__name__}: {error}".split()))


def named_files(rig: Rig) -> list[Path]:
    return [path for section, key in FILE_SETTINGS if (path := getattr(getattr(rig, section), key))]


def relocated(rig: Rig, here: Here) -> Rig:
    for section, key in FILE_SETTINGS:
        if path := getattr(getattr(rig, section), key):
            rig = rig.changed({section: {key: here(path)}})
    return rig
