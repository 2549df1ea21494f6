"""Fingerprints of what a result depends on."""

import hashlib
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import capsule_nav


def text_hash(texts: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\n".join(texts))).hexdigest()


def file_hash(path: Path) -> str:
    """A file that cannot be read has one too: the job that needs it says why."""
    try:
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        pass
    return "unreadable"


@cache
def code_hash(*leaving_out: str) -> str:
    """Of the source and the models, since a lab that edits a controller does not change the release number."""
    package = Path(capsule_nav.__file__).parent
    files = sorted([*package.rglob("*.py"), *package.glob("models/*")])
    return text_hash(file_hash(path) for path in files if path.relative_to(package).parts[0] not in leaving_out)
