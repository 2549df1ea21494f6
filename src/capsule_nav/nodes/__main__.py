"""One node's process, as the supervisor starts it: NAME, the lifeline's descriptor, grace, the assignment's file."""

import os
import pickle
import signal
import sys
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

from capsule_nav.nodes.lifeline import Assignment, Lifeline, Stop
from capsule_nav.nodes.table import graph_for


def main(name: str, descriptor: str, grace: str, assignment_file: str) -> None:
    lifeline = Lifeline(Connection(int(descriptor)), float(grace))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(lifeline, "stop", lifeline.stop or Stop()))

    # The slow imports come after the first pulse.
    from capsule_nav.nodes.port import Port, Stopped

    assignment: Assignment = pickle.loads(Path(assignment_file).read_bytes())
    graph = graph_for(assignment.backend)
    module, function = graph[name].entry.split(":")
    run = getattr(import_module(f"capsule_nav.nodes.{module}"), function)
    with Port(name, graph, assignment.namespace, lifeline) as port, suppress(Stopped):
        run(port, assignment)
    os._exit(0)  # Python would wait for a replan that nobody wants any more


if __name__ == "__main__":
    main(*sys.argv[1:])
