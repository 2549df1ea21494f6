"""Jobs on a Ray cluster."""

import logging
import os
import pickle
import signal
import socket
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from capsule_nav.benchmark.fingerprints import code_hash
from capsule_nav.benchmark.jobs import ATTEMPTS, DIED, AnyJob, Failure
from capsule_nav.benchmark.parcels import packed, unpack
from capsule_nav.errors import InputError

QUEUED = 2  # jobs beyond those that the cluster has room for: no worker waits, and an autoscaler sees the demand
LOOK_AGAIN = 10.0  # seconds, at the size of the cluster
FILES_KEPT = 16  # in the cluster's object store, for the jobs that follow


def on_cluster(
    jobs: Sequence[AnyJob], address: str, limit: int | None, threads: int
) -> Generator[tuple[AnyJob, Any], None, None]:
    with _connected(address) as ray:
        task = ray.remote(num_cpus=threads, max_retries=ATTEMPTS - 1)(_task_for(code_hash()))
        stored = lru_cache(FILES_KEPT)(lambda path: ray.put(_content(path)))
        waiting, idle = deque(jobs), False
        running: dict[Any, AnyJob] = {}
        while waiting or running:
            room = sum(int(node["Resources"].get("CPU", 0)) // threads for node in ray.nodes() if node["Alive"])
            if not room and not idle:
                print(f"Waiting for a node with {threads} or more CPUs to join {address}", file=sys.stderr)
            idle = not room
            while waiting and len(running) < (limit or room + QUEUED):
                job = waiting.popleft()
                running[task.remote(pickle.dumps(job), packed(job.path), *map(stored, job.inputs))] = job
            for ended in ray.wait(list(running), timeout=LOOK_AGAIN)[0]:
                job = running.pop(ended)
                yield job, _collect(ray, ended, job.path)


def _task_for(version: str) -> Callable[..., Any]:
    """A closure travels as code, so it can answer from a worker that has another version of the package, or none."""

    def capsule_nav_job(job: bytes, sent: dict[str, bytes], *inputs: bytes | None) -> Any:
        try:
            from capsule_nav.benchmark import fingerprints

            same = fingerprints.code_hash() == version
        except ImportError:
            same = False
        if not same:
            return socket.gethostname()
        from capsule_nav.benchmark.parcels import work_apart

        return work_apart(job, sent, inputs)

    return capsule_nav_job


def _collect(ray: Any, ended: Any, folder: Path) -> Any:
    try:
        answer = ray.get(ended)
    except ray.exceptions.RayTaskError as error:
        return Failure("crashed", f"on the worker: {error.cause!r}")
    except ray.exceptions.RayError:
        return DIED
    if isinstance(answer, str):
        raise InputError(
            f"the Ray node {answer} has another version of capsule_nav, or none; "
            "install the same source and models on every node"
        )
    result, changes = answer
    unpack(folder, changes)
    return result


def _content(path: Path) -> bytes | None:
    """What cannot be read is missing on the worker, and a job that needs it is refused there."""
    return path.read_bytes() if path.is_file() and os.access(path, os.R_OK) else None


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    _check_answers(address)
    # Ray would take 127.0.0.1 for this machine's outward address, and under `uv run` upload the working folder.
    os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    import ray

    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR)
    except ray.exceptions.AuthenticationError as error:
        raise InputError(f"{address} needs the cluster's token, in RAY_AUTH_TOKEN or ~/.ray/auth_token") from error
    except (ConnectionError, RuntimeError) as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"cannot join {address}, of which this machine must be a node: {cause}") from error
    signal.signal(signal.SIGTERM, on_termination)
    try:
        yield ray
    finally:
        ray.shutdown()


def _check_answers(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    if not find_spec("ray"):
        raise InputError("--ray needs Ray: pip install 'capsule_nav[ray]'")
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"--ray takes the HOST:PORT that `ray start --head` prints, or auto; not {address!r}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"no Ray cluster answers at {address}: {error}") from error
