"""The `capsule-nav` command. Command modules import the heavy libraries only when they run, so help is quick."""

import sys

import typer

from capsule_nav.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.callback()
def _describe() -> None:
    """Examine a stomach with a magnetically flown camera capsule."""


def main() -> None:
    try:
        app()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
