"""What a command costs in a process of its own, start-up included."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from tempfile import TemporaryFile

from capsule_nav.errors import InputError

PYTHON = (sys.executable, "-c")
COMMAND = (*PYTHON, "from capsule_nav.cli import main; main()")


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # Linux counts it from this process's own peak, so this process has to stay small


def cost_of(*words: object) -> Cost:
    """Raises InputError with the command's last line if it fails."""
    with TemporaryFile() as log:
        began = time.perf_counter()
        process = subprocess.Popen([*map(str, words)], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise InputError(f"a measured command ended with status {process.returncode}: {last}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
