"""A job's files on their way to a worker that shares no disk with the command, and back."""

import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from capsule_nav.benchmark.jobs import Failure, Job, attempt

Files = dict[str, bytes]  # a folder's content, by path within it


def packed(folder: Path) -> Files:
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def unpack(folder: Path, files: Mapping[str, bytes | None]) -> None:
    """None removes a file. A kill leaves no half of one, and the folder's record is there before the rest."""
    for name in sorted(files, key=lambda name: (not name.endswith(".json"), name)):
        path = folder / name
        if (content := files[name]) is None:
            path.unlink(missing_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f".{path.name}")
            draft.write_bytes(content)
            draft.replace(path)


def work_apart(pickled_job: bytes, sent: Files, inputs: Sequence[bytes | None]) -> tuple[Any, dict[str, bytes | None]]:
    """Does a job in a temporary folder. Returns its result, and the files that it changed in its folder."""
    job: Job = pickle.loads(pickled_job)
    with TemporaryDirectory(prefix="capsule-nav-") as scratch:
        places = {path: Path(scratch, str(index), path.name) for index, path in enumerate(job.inputs)}
        for path, content in zip(job.inputs, inputs, strict=True):
            unpack(places[path].parent, {path.name: content})
        places[job.path] = folder = Path(scratch, "out")
        unpack(folder, sent)
        result, made = attempt(job, places.__getitem__), packed(folder)
    if isinstance(result, Failure):
        for theirs, ours in places.items():
            result = result._replace(detail=result.detail.replace(str(ours), str(theirs)))
    return result, {name: made.get(name) for name in sent | made if made.get(name) != sent.get(name)}
