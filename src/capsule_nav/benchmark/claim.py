"""The folder of a benchmark or a sweep is marked as such, and serves one command at a time."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from capsule_nav.errors import InputError


@contextmanager
def claimed(root: Path, kind: Literal["benchmark", "sweep"]) -> Iterator[None]:
    """Make the folder, or take up an earlier command's, and keep a second command out of it."""
    path = root / f"{kind}.json"
    mark = json.dumps({"format_version": 1, "content": f"capsule-nav {kind}"}).encode() + b"\n"
    try:
        root.mkdir(parents=True, exist_ok=True)
        if all(other == path and not path.stat().st_size for other in root.iterdir()):
            path.write_bytes(mark)
        if not path.is_file() or path.read_bytes() != mark:
            raise InputError(f"{root} is not empty and is no {kind}'s folder; choose another")
        marker = path.open("r+b")
    except OSError as error:
        raise InputError(f"cannot write to {root}: {error.strerror}") from error
    with marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(f"{root} is in use by another {kind}") from error
        yield
