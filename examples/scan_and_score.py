"""Load a stomach, plan, scan and score.

python examples/scan_and_score.py OUT [STOMACH]
"""

import sys

import capsule_nav


def main(out: str, file: str | None = None) -> None:
    rig = capsule_nav.load_rig().changed({"loop": {"latency": 0.04}})
    stomach = capsule_nav.load_stomach(file, rig) if file else capsule_nav.generate_stomach(1, rig)
    print(stomach.summary)

    plan = capsule_nav.plan(stomach, planner="policy", perception=False)
    print(f"Planned: {plan.coverage:.1%} of the wall in {plan.time[-1]:.1f} s", *plan.notes, sep="\n")

    run = capsule_nav.scan(stomach, out, planner="policy", perception=False)
    print(f"Flown: {run.status}, {run.coverage or 0:.1%} of the wall")

    score = capsule_nav.score(run)
    print(f"Missed: {score.missed.sum()} of {len(score.missed)} points, and {score.unreachable.sum()} out of reach")
    for margin in score.margins:
        print(f"  {margin.name}: {margin.worst:.3g} {margin.unit}, limit {margin.limit:.3g}")


if __name__ == "__main__":
    main(*sys.argv[1:])
