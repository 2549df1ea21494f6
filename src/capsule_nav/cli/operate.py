"""`capsule-nav arm`, `start`, `pause`, `resume`, `abort` and `reset`: each calls a running scan's service."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated

import typer

from capsule_nav.errors import InputError

_HELP = {
    "arm": "Take control of the arm, and move it slowly to the start pose.",
    "start": "Begin the scan of an armed bench.",
    "pause": "Hold the capsule where it can first stop.",
    "resume": "Go on with a scan, after a pause or a goal.",
    "abort": "Set the capsule down and end the scan; before the start, release the arm.",
    "reset": "Clear a latched fault. The scan then waits to be armed anew.",
}


NAMESPACE = "/capsule_nav"
NamespaceOption = Annotated[str, typer.Option(help="A second scan on this host prints its own.")]
NetworkOption = Annotated[bool, typer.Option("--network", help="For a scan that was started with it.")]


def reaching(namespace: str, network: bool) -> AbstractContextManager[None]:
    """Within it, rclpy may be imported, and finds the scan."""
    from capsule_nav.nodes.network import check_rclpy, on_loopback

    if not re.fullmatch(r"(/[A-Za-z_]\w{0,99}){1,2}", namespace, re.ASCII):
        raise InputError(f"--namespace {namespace}: give one like /capsule_nav_2")
    check_rclpy()
    return nullcontext() if network else on_loopback()


def _command(name: str) -> Callable[..., None]:
    def command(namespace: NamespaceOption = NAMESPACE, network: NetworkOption = False) -> None:
        with reaching(namespace, network):
            from capsule_nav.nodes.services import call

            print(call(namespace, name))

    command.__name__, command.__doc__ = name, _HELP[name]
    return command


COMMANDS = [_command(name) for name in _HELP]
