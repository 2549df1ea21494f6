"""One scan of a benchmark, as a worker flies it."""

import traceback
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from capsule_nav.anatomy.loading import LoadedStomach
from capsule_nav.benchmark.stomachs import Source
from capsule_nav.benchmark.variants import Case
from capsule_nav.errors import InputError
from capsule_nav.runs import folder
from capsule_nav.runs.job import ScanJob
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


def scan(run: Run) -> Outcome:
    try:
        loaded = _load(run.source, run.case.rig.model_dump_json())
        actual = run.case.actual.applied(loaded.stomach, run.seed) if run.case.actual else None
        job = ScanJob(run.case.rig, loaded.stomach, run.case.options(run.seed), loaded.summary, actual)
        job.check()
        folder.create(run.path, job, overwrite=True, with_report=False)
        run_scan(job, run.path)
        return Outcome.read(run)
    except InputError as error:
        return Outcome("refused", str(error))
    except Exception as error:
        traceback.print_exc()
        return Outcome("crashed", " ".join(f"{type(error).__name__}: {error}".split()))


@lru_cache(maxsize=1)
def _load(source: Source, rig: str) -> LoadedStomach:
    """The rig comes as JSON, which can be a key."""
    return source.load(Rig.model_validate_json(rig))
