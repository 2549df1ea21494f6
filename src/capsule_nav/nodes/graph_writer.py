"""The run folder of a scan whose fault may lie in the graph, where the planner's status cannot tell of it."""

from dataclasses import replace

from capsule_nav.runs.folder import RunWriter


class GraphWriter(RunWriter):
    def finish_with(self, fault: str | None) -> None:
        """The first fault is the one that is kept."""
        self._status = replace(self._status, fault=self._status.fault or fault)
        self.finish()
