"""A job's bench in Gazebo."""

from capsule_nav.runs.job import ScanJob
from capsule_nav.sim.gazebo.bench import GazeboBench


def gazebo_bench(job: ScanJob) -> GazeboBench:
    """Starts Gazebo, which takes some seconds. It holds what `job.twin()` would."""
    seed, filming = job.options.seed, job.options.perception
    return GazeboBench(job.rig, job.scanned, job.scanned_wall, seed, job.camera(), filming, job.gui)
