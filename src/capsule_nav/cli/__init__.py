"""The `capsule-nav` command. Command modules import the heavy libraries only when they run, so help is quick."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from capsule_nav.cli import (
    operate,
    study,
    study_depth,
    study_ex_vivo,
    study_faults,
    study_gazebo,
    study_goto,
    study_limits,
    study_perception,
    train,
    train_depth,
)
from capsule_nav.cli.benchmark import benchmark
from capsule_nav.cli.calibrate import calibrate
from capsule_nav.cli.compare import compare
from capsule_nav.cli.doctor import doctor
from capsule_nav.cli.goto import goto
from capsule_nav.cli.register import register
from capsule_nav.cli.replay import replay
from capsule_nav.cli.report import report
from capsule_nav.cli.scan import scan
from capsule_nav.cli.templates import templates
from capsule_nav.cli.train_controller import controller
from capsule_nav.errors import InputError
from capsule_nav.runs.interrupts import interrupt_safely

app = typer.Typer(
    help="Examine a stomach with a magnetically flown camera capsule.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
_COMMANDS: dict[typer.Typer, tuple[Callable[..., None], ...]] = {
    app: (scan, goto, report, replay, compare, benchmark, templates, doctor, calibrate, register, *operate.COMMANDS),
    train.app: (controller, train_depth.depth, train_depth.import_depth),
    study.app: (
        study_perception.perception,
        study_depth.depth,
        study_faults.faults,
        study_gazebo.gazebo,
        study_gazebo.gazebo_speed,
        study_goto.goto,
        study_ex_vivo.ex_vivo,
        study_limits.limits,
        study_limits.long_run,
    ),
}
for group, commands in _COMMANDS.items():
    for command in commands:
        group.command()(command)
app.add_typer(train.app, name="train")
app.add_typer(study.app, name="study")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("capsule-nav", version("capsule_nav"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", is_eager=True, callback=_print_version, help="Show the release and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    interrupt_safely()
    # The matrices are small: BLAS threads would only spin against the planner's and other processes.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # imports make a million objects that stay, and each collection would walk them
    atexit.register(gc.freeze)  # and so would the exit
    try:
        # With no arguments, or only a group's name, typer's "error" is the help.
        sys.exit(app(standalone_mode=False))
    except (InputError, typer.TyperException) as error:
        message = str(error) if isinstance(error, InputError) else error.format_message()
        print(message if message.startswith("Usage:") else f"error: {message}", file=sys.stderr)
        sys.exit(2)
