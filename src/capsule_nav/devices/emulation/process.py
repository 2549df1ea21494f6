"""An emulated bench in a child process, for programs that run the drivers themselves."""

import multiprocessing
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.anatomy.wall import build_wall
from capsule_nav.devices.emulation.bench import Emulator, emulated_twin
from capsule_nav.errors import InputError
from capsule_nav.settings.rig import Rig

LEAVING = 5.0


@dataclass(frozen=True)
class EmulatedBench:
    rig: Rig  # whose devices are the emulated ones
    _pipe: Connection

    def ask(self, question: Callable[[Emulator], Any]) -> Any:
        """Calls a picklable function on the emulator, between two ticks."""
        self._pipe.send(question)
        return self._pipe.recv()


@contextmanager
def emulated_bench(rig: Rig, stomach: Stomach, seed: int = 0, camera: bool = True) -> Iterator[EmulatedBench]:
    context = multiprocessing.get_context("spawn")
    pipe, far_end = context.Pipe()
    process = context.Process(target=_emulate, args=(far_end, rig, stomach, seed, camera))
    process.start()
    far_end.close()
    try:
        if isinstance(devices := pipe.recv(), InputError):
            raise devices
        yield EmulatedBench(rig.model_copy(update={"devices": devices}), pipe)
    finally:
        pipe.close()
        process.join(LEAVING)
        process.kill()


def _emulate(pipe: Connection, rig: Rig, stomach: Stomach, seed: int, camera: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it ends when the pipe does
    try:
        twin = emulated_twin(rig, build_wall(stomach), seed)
        emulator = Emulator(rig, twin, stomach=stomach if camera else None, seed=seed, start_method="fork")
    except InputError as error:
        return pipe.send(error)

    def answer() -> bool:
        if pipe.poll():
            pipe.send(pipe.recv()(emulator))
        return False

    with emulator, suppress(EOFError, ConnectionError):
        pipe.send(emulator.devices)
        emulator.run(answer)
