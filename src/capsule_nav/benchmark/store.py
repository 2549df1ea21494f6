"""A benchmark's folder: whose it is, which runs are complete, and what they were computed from."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import capsule_nav
from capsule_nav.benchmark.runs import Outcome, Run
from capsule_nav.benchmark.stomachs import file_hash
from capsule_nav.benchmark.variants import Case, named_files
from capsule_nav.errors import InputError

MARKER, BASIS = "benchmark.json", "basis.json"
_MARK = json.dumps({"format_version": 1, "content": "capsule-nav benchmark"}).encode() + b"\n"
_NO_PART_OF_A_SCAN = {"benchmark", "cli", "config", "learning", "nodes", "report"}

Basis = dict[str, str]  # a fingerprint of each thing that a result depends on, by what a message calls it


@contextmanager
def claimed(root: Path) -> Iterator[None]:
    """Make the folder, or take up an earlier benchmark's, and keep a second command out of it."""
    try:
        root.mkdir(parents=True, exist_ok=True)
        if not any(root.iterdir()):
            (root / MARKER).write_bytes(_MARK)
        if not (root / MARKER).is_file() or (root / MARKER).read_bytes() != _MARK:
            raise InputError(f"{root} is not empty and is no benchmark's folder; choose another")
        marker = (root / MARKER).open("r+b")
    except OSError as error:
        raise InputError(f"cannot write to {root}: {error.strerror}") from error
    with marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(f"{root} is in use by another benchmark") from error
        yield


class Results:
    """The outcomes of the runs asked for. Refuses a folder where the same names stood for other settings."""

    def __init__(self, root: Path, runs: Sequence[Run]) -> None:
        self.runs = runs
        self._basis = {"version of capsule_nav": _code_hash()}
        self._basis |= {f"stomach {source.name}": source.fingerprint() for source in {run.source for run in runs}}
        self._basis |= {f"variant {case.variant}": _case_hash(case) for case in {run.case for run in runs}}
        complete = {file.parent: _read_basis(file) for file in root.glob(f"runs/*/*/*/{BASIS}")}
        for basis in complete.values():
            for name, fingerprint in basis.items():
                if self._basis.get(name, fingerprint) != fingerprint:
                    raise InputError(f"{root} holds results of a different {name}; choose another folder")
        self.outcomes = {run: Outcome.read(run) for run in runs if complete.get(run.path)}

    @property
    def pending(self) -> list[Run]:
        return [run for run in self.runs if run not in self.outcomes]

    def add(self, run: Run, outcome: Outcome) -> None:
        """Runs that were refused or crashed stay unmarked, so the next command tries them again."""
        self.outcomes[run] = outcome
        if outcome.summary:
            names = "version of capsule_nav", f"stomach {run.source.name}", f"variant {run.case.variant}"
            (run.path / BASIS).write_text(json.dumps({name: self._basis[name] for name in names}, indent=2) + "\n")


def _read_basis(file: Path) -> Basis:
    try:
        return dict(json.loads(file.read_bytes()))
    except ValueError:
        return {}  # cut short by a kill


def _case_hash(case: Case) -> str:
    files = [file_hash(path) for path in named_files(case.rig)]
    return _hash([case.profile, repr((case.perception, case.actual)), case.rig.model_dump_json(), *files])


@cache
def _code_hash() -> str:
    """Of the source and the models, since a lab that edits a controller does not change the release number."""
    package = Path(capsule_nav.__file__).parent
    files = sorted(path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return _hash([file_hash(path) for path in files if path.relative_to(package).parts[0] not in _NO_PART_OF_A_SCAN])


def _hash(texts: list[str]) -> str:
    return hashlib.sha256(os.fsencode("\n".join(texts))).hexdigest()
