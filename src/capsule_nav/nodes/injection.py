"""What `--fault NAME@SECONDS` can do to an emulated scan."""

import os
import signal
from collections.abc import Sequence

from capsule_nav.devices.emulation.injection import FAULT_NAMES, Injection, parse_injection
from capsule_nav.errors import InputError
from capsule_nav.nodes.crew import Crew
from capsule_nav.nodes.lifeline import Order
from capsule_nav.nodes.table import EMULATOR, SAFETY, graph_for

DEATHS = {"controller-crash": "controller"} | {f"{name}-died": name for name in graph_for("emulated")}
REQUESTS = ("pause", "resume", "abort")
CTRL_C = "ctrl-c"


def parse_faults(backend: str, texts: Sequence[str]) -> list[Injection]:
    """In order of time."""
    if texts and backend != "emulated":
        raise InputError("--fault needs --backend emulated")
    return sorted(parse_injection(text, (*FAULT_NAMES, *DEATHS, *REQUESTS, CTRL_C)) for text in texts)


def inject(crew: Crew, name: str) -> None:
    if name in DEATHS:
        crew[DEATHS[name]].process.kill()
    elif name in REQUESTS:
        crew[SAFETY].tell(Order("request", name))
    elif name == CTRL_C:
        os.kill(os.getpid(), signal.SIGINT)
    else:
        crew[EMULATOR].tell(Order("inject", name))
