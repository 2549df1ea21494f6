"""`capsule-nav study depth`."""

from capsule_nav.cli.options import RigOption, SeedOption
from capsule_nav.cli.study_stomachs import StomachsArgument, study_sources

GENERATED = 4  # stomachs to measure on when none is named
FITTING = range(500, 503)  # the generated stomachs that the baseline is fitted on
JPEG_QUALITY = 80


def depth(
    stomachs: StomachsArgument = None,
    rig: RigOption = None,
    seed: SeedOption = 0,
) -> None:
    """Measure estimated depth against rendered depth, over a scan of each stomach."""
    import cv2
    import numpy as np

    from capsule_nav.benchmark.stomachs import Generated
    from capsule_nav.cli.progress import scan_progress
    from capsule_nav.cli.tables import print_table
    from capsule_nav.perception.depth import DepthEstimator
    from capsule_nav.report.page import Table
    from capsule_nav.settings.rig import load_rig
    from capsule_nav.studies import depth_study as study

    cv2.setNumThreads(1)
    settings = load_rig(rig)
    network = DepthEstimator(settings).network
    sources = study_sources(stomachs, GENERATED)
    loaded = [source.load(settings).stomach for source in [*map(Generated, FITTING), *sources]]
    looks = np.random.default_rng(seed).spawn(len(loaded))
    scans = (study.scan_shots(settings, stomach, seed, rng) for stomach, rng in zip(loaded, looks, strict=True))

    rows = []
    with scan_progress() as progress:
        progress("Fitting the baseline", 0.0)
        baseline = study.brightness_baseline(settings, [shot for _ in FITTING for shot in next(scans)])
        for index, shots in enumerate(scans):
            progress("Measuring", index / len(sources))
            whole, packed = DepthEstimator(settings).estimate, DepthEstimator(settings).estimate
            rows.append(
                [
                    study.errors_of(settings, whole, shots),
                    study.errors_of(settings, packed, study.through_jpeg(shots, JPEG_QUALITY)),
                    study.errors_of(settings, lambda view: network.predict(view.image), shots),
                    study.errors_of(settings, baseline, shots),
                ]
            )
        milliseconds = 1e3 * study.seconds_from_720p(settings, shots)

    title = f"RMSE (mean error) in mm, where the true depth is within {study.RANGE * 1e3:.0f} mm"
    methods = "Estimator", f"After JPEG {JPEG_QUALITY}", "Network", "Brightness"
    pooled = [sum(column, study.DepthErrors()) for column in zip(*rows, strict=True)]
    lines = [
        {"Stomach": name}
        | {method: f"{each.rmse * 1e3:.2f} ({each.bias * 1e3:+.2f})" for method, each in zip(methods, row, strict=True)}
        for name, row in zip([*(source.name for source in sources), "All"], [*rows, pooled], strict=True)
    ]
    print_table(Table(title, lines))
    median, slow = np.percentile(milliseconds, [50, 99])
    print(f"CPU time from a 720p frame to its depth: {median:.1f} ms (median), {slow:.1f} ms (99th percentile)")
