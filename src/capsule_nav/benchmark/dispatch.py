"""Hands jobs to this machine's cores or to a Ray cluster. Either way, each job's folder ends up on this machine."""

import os
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

from capsule_nav.benchmark.cluster import on_cluster
from capsule_nav.benchmark.jobs import ATTEMPTS, DIED, AnyJob, attempt
from capsule_nav.benchmark.workers import in_workers


@dataclass(frozen=True)
class Workers:
    limit: int | None = None  # on the jobs that run at once; None leaves no core idle
    ray: str | None = None  # the cluster's address
    threads: int = 1  # of each job

    @property
    def local_count(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return self.limit or max(cores // self.threads, 1)

    def run(self, jobs: Sequence[AnyJob]) -> Generator[tuple[AnyJob, Any], None, None]:
        """Yields each job as it ends, with its result or a Failure. Closing the generator stops those that run."""
        if self.ray is not None and jobs:
            yield from on_cluster(jobs, self.ray, self.limit, self.threads)
        else:
            yield from in_workers(attempt, jobs, self.local_count, ATTEMPTS, DIED)
