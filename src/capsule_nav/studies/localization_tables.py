"""The localisation study, as `localization.csv` and a section of the page."""

from pathlib import Path

from capsule_nav.benchmark.tables import write_csv
from capsule_nav.report.page import Table
from capsule_nav.settings.rig import Rig
from capsule_nav.studies.localization_study import cold_start_rows, flight_rows, recording_rows

PUBLISHED = "The paper, without an EPM overhead: 1.87 mm, 1.89° and 2.08 ms an update."


def localization_tables(root: Path, rig: Rig, recordings: Path | None) -> list[Table]:
    real = [Table("Real recordings, from a cold start", recording_rows(recordings), wide=True)] if recordings else []
    tables = [
        Table("Cold start at random poses", cold_start_rows(rig), wide=True),
        Table("Unfiltered fixes on scripted flights", flight_rows(rig), PUBLISHED, wide=True),
        *real,
    ]
    write_csv(root / "localization.csv", [{"table": table.title, **row} for table in tables for row in table.rows])
    return tables
