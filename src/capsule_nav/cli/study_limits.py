"""`capsule-nav study limits` and `capsule-nav study long-run`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from capsule_nav.cli.options import RigOption, SeedOption

if TYPE_CHECKING:
    from capsule_nav.studies.costs import Cost

_PRELUDE = "import sys; from pathlib import Path; from capsule_nav.settings.rig import load_rig\n"
_WRITE = "from capsule_nav.studies.large_inputs import write_inputs as f; f(Path(sys.argv[1]), *map(int, sys.argv[2:]))"
_LOAD = "from capsule_nav.anatomy.loading import load_stomach as f; f(Path(sys.argv[1]), load_rig(), label=%r)"
_STOMACH_LABEL = "1"


def limits(
    context: typer.Context,
    seed: SeedOption = 0,
    triangles: Annotated[int, typer.Option(min=100_000, help="Of each mesh.")] = 2_000_000,
    pixels: Annotated[int, typer.Option(min=64, help="Along each side of a label map's slices.")] = 512,
    slices: Annotated[int, typer.Option(min=64, help="Of each label map.")] = 600,
) -> None:
    """Measure the slowest --help, a scan, and the import of large generated files, each in a fresh process."""
    from capsule_nav.studies.costs import COMMAND, PYTHON, cost_of

    def costs(scratch: Path) -> Iterator[tuple[str, "Cost"]]:
        helps = [(words, cost_of(*COMMAND, *words, "--help")) for words in _commands(context.find_root().command)]
        words, slowest = max(helps, key=lambda each: each[1].seconds)
        yield f"{' '.join(words)} --help, the slowest of {len(helps)}", slowest
        scan = "scan", "--seed", seed, "--out", scratch / "run", "--overwrite"
        cost_of(*COMMAND, *scan)  # it may compile kernels
        yield "scan", cost_of(*COMMAND, *scan)
        yield "scan --no-perception", cost_of(*COMMAND, *scan, "--no-perception")
        yield "report", cost_of(*COMMAND, "report", scratch / "run")
        cost_of(*PYTHON, _PRELUDE + _WRITE, scratch, seed, triangles, pixels, slices)
        for file in sorted(filter(Path.is_file, scratch.iterdir())):
            load = _LOAD % (_STOMACH_LABEL if file.suffix in (".nii", ".gz", ".nrrd") else None)
            yield f"import {file.name}, {file.stat().st_size / 1e6:.0f} MB", cost_of(*PYTHON, _PRELUDE + load, file)

    with TemporaryDirectory(prefix="capsule_nav_") as scratch:
        _print_costs(costs(Path(scratch)))


def long_run(
    out: Annotated[Path, typer.Option(help="Gets the run folders of the scan and of its replays.")],
    minutes: Annotated[float, typer.Option(min=0.2, max=300, help="On the scan's clock.")] = 30.0,
    rig: RigOption = None,
    seed: SeedOption = 0,
) -> None:
    """Hold a scan as nodes for a long time, and measure each node. Then measure replay, report and compare on it."""
    from capsule_nav.cli.progress import scan_progress
    from capsule_nav.studies import long_run as study
    from capsule_nav.studies.costs import COMMAND, cost_of

    scan, options = out / "scan", ["--seed", seed, *(["--rig", rig] if rig else [])]
    with scan_progress() as progress:
        nodes = study.long_run(scan, 60 * minutes, options, progress)
    print(f"{'Node':<16}{'CPU, ms/s':>12}{'Early, MB':>12}{'Late, MB':>12}{'Peak, MB':>12}")
    for name, node in nodes.items():
        sizes = "".join(f"{size / 1e6:12.1f}" for size in (node.early_bytes, node.late_bytes, node.peak_bytes))
        print(f"{name:<16}{1e3 * node.cpu_share:12.1f}{sizes}")
    commands: dict[str, tuple[object, ...]] = {
        "report": (scan,),
        "replay --no-images": (scan, "--out", out / "without-images"),
        "replay": (scan, "--out", out / "with-images"),
        "compare": (scan, out / "without-images", out / "with-images", "--out", out / "comparison.html"),
    }
    _print_costs((name, cost_of(*COMMAND, *name.split(), *words)) for name, words in commands.items())


def _commands(command: Any, words: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    yield words
    for name, child in getattr(command, "commands", {}).items():
        yield from _commands(child, (*words, name))


def _print_costs(costs: Iterable[tuple[str, "Cost"]]) -> None:
    """Each line as soon as it is measured."""
    print(f"{'Command':<52}{'Wall, s':>9}{'CPU, s':>9}{'Peak, MB':>10}", flush=True)
    for name, cost in costs:
        print(f"{name:<52}{cost.seconds:9.2f}{cost.cpu_seconds:9.2f}{cost.peak_bytes / 1e6:10.0f}", flush=True)
