"""One scan of a benchmark, as a worker flies it."""

import shutil
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from capsule_nav.anatomy.abnormalities import with_abnormality
from capsule_nav.anatomy.loading import LoadedStomach
from capsule_nav.benchmark.jobs import Here, relocated
from capsule_nav.benchmark.stomachs import Generated, Source
from capsule_nav.benchmark.variants import Case
from capsule_nav.runs import folder
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.preparation import prepare
from capsule_nav.runs.scan import run_scan
from capsule_nav.settings.rig import Rig


@dataclass(frozen=True, eq=False)
class Run:
    case: Case
    source: Source
    seed: int
    root: Path

    @property
    def path(self) -> Path:
        return self.root / "runs" / "+".join(self.case.names.values()) / self.source.name / f"seed-{self.seed}"

    @property
    def inputs(self) -> list[Path]:
        return self.source.files + self.case.files

    def work(self, here: Here) -> None:
        job, out = self._scan_job(here), here(self.path)
        shutil.rmtree(out, ignore_errors=True)  # whatever a kill left of an earlier attempt
        # The record names the files where the user has them, and not a worker's copies.
        files = {"configuration": self.case.rig.model_dump(mode="json"), "policy": self.case.options(self.seed).policy}
        prepare(job, out, False, lambda note: None, files | {"with_report": False})
        run_scan(job, out)

    def _scan_job(self, here: Here) -> ScanJob:
        case, rig = self.case, relocated(self.case.rig, here)
        loaded = _load(self.source.relocated(here), rig.model_dump_json())
        if case.abnormality:
            seed = self.source.seed if isinstance(self.source, Generated) else self.seed
            loaded = with_abnormality(loaded, case.abnormality, seed, rig, case.foreseen)
        actual = case.actual.applied(loaded.actual or loaded.stomach, self.seed) if case.actual else loaded.actual
        return ScanJob(rig, loaded.stomach, case.options(self.seed, here), loaded.summary, actual)


@dataclass(frozen=True)
class Outcome:
    status: str  # that of run.json; or "refused" for bad input, or "crashed"
    detail: str = ""
    summary: dict[str, Any] = field(default_factory=dict)  # run.json, of a scan that was flown

    @classmethod
    def read(cls, run: Run) -> "Outcome":
        summary = folder.read_summary(run.path)
        del summary["configuration"]
        return cls(summary["status"], summary["fault"] or "", summary)


@lru_cache(maxsize=1)
def _load(source: Source, rig: str) -> LoadedStomach:
    """The rig comes as JSON, which can be a key."""
    return source.load(Rig.model_validate_json(rig))
