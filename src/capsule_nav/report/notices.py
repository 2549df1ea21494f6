"""What a reader of a scan's report must know first."""

from capsule_nav.planning.forecast import WORTH_TELLING
from capsule_nav.report.amounts import percent
from capsule_nav.report.page import Block, Notice
from capsule_nav.runs.summary import Summary


def scan_notices(summary: Summary, flew: bool) -> list[Block]:
    rest = "The figures cover only what was flown." if flew else "The capsule never flew, so nothing was seen."
    notices: list[Block] = []
    if summary["status"] == "fault":
        notices.append(Notice(f"The scan was stopped by the fault {summary['fault']}. {rest}", "bad"))
    elif summary["status"] != "finished":
        notices.append(Notice(f"The scan was interrupted. {rest}", "bad"))
    if alerts := summary.get("alerts"):
        notices.append(Notice(f"Alerts for the operator: {', '.join(alerts)}.", "bad"))
    if summary.get("limits_broken"):
        notices.append(Notice(f"Limits broken: {', '.join(summary['limits_broken'])}.", "bad"))
    if flew and summary["t97"] is None and "goals_asked" not in summary:
        notices.append(Notice("Coverage never reached 97 %: the examination is incomplete.", "bad"))
    if not notices:
        notices.append(Notice("The scan finished, and kept every limit.", "good"))
    if troubles := summary.get("frame_troubles"):
        notices.append(Notice(f"Some frames were {', '.join(troubles)}, and do not count as coverage.", "warning"))
    if summary["capsule_columns"] != "truth":
        notices.append(Notice("The figures rest on the estimated poses, as the true ones are not known.", "warning"))
    if (share := summary.get("uncertain_share", 0.0)) >= WORTH_TELLING:
        unmatched = "anatomy-mismatch" in summary.get("alerts", ())
        cause = (
            "the camera saw another shape than this wall's" if unmatched else "it was seen only from uncertain poses"
        )
        notices.append(Notice(f"{percent(share)} of the wall is uncertain, not seen: {cause}.", "warning"))
    notices += [Notice(note, "warning") for note in summary.get("notes", ())]
    if replans_fitted(summary) is False:
        late = "A replan took longer to compute than its simulated delay: on this computer it would have come late."
        notices.append(Notice(late, "warning"))
    if reasons := summary["self_scored_because"]:
        alone = "Scored by capsule_nav alone: an outside referee, which assumes the default rig and a rigid wall,"
        notices.append(Notice(f"{alone} cannot judge a run that changes {', '.join(reasons)}.", "warning"))
    return notices


def replans_fitted(summary: Summary) -> bool | None:
    longest = summary.get("longest_replan_seconds")
    return not summary.get("late_replans", longest > summary["replan_delay"]) if longest else None
