"""What a model's track knows beyond its values: which op each series is, and what was edited."""

from bisect import bisect_right
from dataclasses import dataclass

from tenspeed.history.workloads.edits import OpEdit
from tenspeed.history.workloads.follow import Version


@dataclass(frozen=True, eq=False)
class ModelOps:
    """The track's series are: gaps or peaks, the total, the other sums, and then the ops."""

    total: int  # indices into `Track.series`
    first_op: int  # a `Version.series` counts from here
    versions: list[Version]  # in the order of their runs
    edits: list[OpEdit]

    def version_at(self, run: int) -> Version:
        return self.versions[bisect_right(self.versions, run, key=lambda one: one.first) - 1]

    def undone(self, edit: OpEdit) -> int | None:
        """The first run in which the op that it brought has no more calls than before it."""
        if edit.kind == "removed":
            return None
        version = self.version_at(edit.run)
        test = version.lineup.tests[version.lineup.ops.index(edit.op)]
        before = self.version_at(edit.run - 1).lineup.calls().count(test)
        runs = (one.run for one in self.edits if one.series == edit.series and one.run > edit.run)
        return next(
            (n for n in runs if self.version_at(n).lineup.calls().count(test) <= before), None
        )
