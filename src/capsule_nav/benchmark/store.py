"""A benchmark's folder: which runs are complete, and what they were computed from."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from capsule_nav.benchmark.fingerprints import code_hash, file_hash, text_hash
from capsule_nav.benchmark.runs import Outcome, Run
from capsule_nav.benchmark.variants import Case
from capsule_nav.errors import InputError
from capsule_nav.runs.folder import read_summary, recorded_settings

BASIS = "basis.json"
_CODE = "version of capsule_nav"
_NO_PART_OF_A_SCAN = ("api", "benchmark", "cli", "learning", "nodes", "report")

Basis = dict[str, str]  # a fingerprint of each thing that a result depends on, by what a message calls it


class Results:
    """The outcomes of the runs asked for. Refuses a folder where the same names stood for other settings."""

    def __init__(self, root: Path, runs: Sequence[Run], mix_versions: bool = False) -> None:
        self.runs = runs
        self._cases = {f"variant {run.case.variant}": run.case for run in runs}
        self._basis = {_CODE: code_hash(*_NO_PART_OF_A_SCAN)}
        self._basis |= {f"stomach {source.name}": source.fingerprint() for source in {run.source for run in runs}}
        self._basis |= {name: _case_hash(case, case.rig) for name, case in self._cases.items()}
        complete = {file.parent: _read_basis(file) for file in root.glob(f"runs/*/*/*/{BASIS}")}
        for path, basis in complete.items():
            for name, fingerprint in basis.items():
                if not (self._is_same(name, fingerprint, path) or (name == _CODE and mix_versions)):
                    way_on = ", or keep them with --mix-versions" if name == _CODE else ""
                    raise InputError(f"{root} holds results of a different {name}; choose another folder{way_on}")
        self.outcomes: dict[Run, Outcome] = {}
        for run in runs:
            if complete.get(run.path):
                with suppress(InputError):  # a run whose record has been lost is flown again
                    self.outcomes[run] = Outcome.read(run)
        self.by_other_versions = {run for run in self.outcomes if complete[run.path][_CODE] != self._basis[_CODE]}

    @property
    def pending(self) -> list[Run]:
        return [run for run in self.runs if run not in self.outcomes]

    def add(self, run: Run, outcome: Outcome) -> None:
        """Runs that were refused or crashed stay unmarked, so the next command tries them again."""
        self.outcomes[run] = outcome
        if outcome.summary:
            names = _CODE, f"stomach {run.source.name}", f"variant {run.case.variant}"
            (run.path / BASIS).write_text(json.dumps({name: self._basis[name] for name in names}, indent=2) + "\n")

    def _is_same(self, name: str, fingerprint: str, path: Path) -> bool:
        if self._basis.get(name, fingerprint) == fingerprint:
            return True
        if name not in self._cases:
            return False
        # An earlier release's rig had fewer settings. It is the same if the new ones have their defaults.
        case, summary = self._cases[name], read_summary(path)
        same_rig = recorded_settings(summary, path)[0] == case.rig
        return same_rig and _case_hash(case, summary["configuration"]) == fingerprint


def _read_basis(file: Path) -> Basis:
    try:
        return dict(json.loads(file.read_bytes()))
    except ValueError:
        return {}  # cut short by a kill


def _case_hash(case: Case, rig: Any) -> str:
    """`rig` is the case's, or its settings as a run recorded them."""
    shape = [f"{case.abnormality} {case.foreseen}"] if case.abnormality else []
    flight = case.profile, repr((case.perception, case.actual)), to_json(rig).decode()
    return text_hash([*flight, *map(file_hash, case.files), *shape])
