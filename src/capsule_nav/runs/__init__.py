"""The single-process loop, the run folder, its report and benchmarks."""
