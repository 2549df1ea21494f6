"""`capsule-nav study perception`."""

from typing import Annotated

import typer

from capsule_nav.cli.options import RigOption, SeedOption
from capsule_nav.cli.study_stomachs import StomachsArgument, study_sources

GENERATED_STOMACHS = 4


def perception(
    stomachs: StomachsArgument = None,
    rig: RigOption = None,
    seed: SeedOption = 0,
    looks: Annotated[int, typer.Option(min=1, max=100, help="Film each flight with this many appearances.")] = 1,
) -> None:
    """Measure landmark identification on the frames of scans, by the paper's method alone and fused."""
    import cv2
    import numpy as np

    from capsule_nav.cli.progress import scan_progress
    from capsule_nav.perception.templates import load_templates
    from capsule_nav.settings.rig import load_rig
    from capsule_nav.studies.depth_study import filmed, fly_blind
    from capsule_nav.studies.perception_study import study_flight, summary

    cv2.setNumThreads(1)
    settings = load_rig(rig)
    load_templates(settings.camera.templates)
    sources = study_sources(stomachs, GENERATED_STOMACHS)
    loaded = [source.load(settings).stomach for source in sources]
    scans = []
    with scan_progress() as progress:
        for index, stomach in enumerate(loaded):
            progress("Flying and filming", index / len(loaded))
            flight = fly_blind(settings, stomach, seed)
            for rng in np.random.default_rng([seed, index]).spawn(looks):
                scans.append(study_flight(settings, stomach, flight, filmed(settings, stomach, flight, rng)))
    print(summary(scans))
