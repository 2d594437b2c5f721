"""A sweep's results so far, saved after every launch."""

from datetime import datetime, tzinfo

from msgspec.structs import replace

from tenspeed import files
from tenspeed.formats.sweep import Metadata, Sweep, result_of, sweep_of
from tenspeed.measure.batch import Outcome
from tenspeed.sweep.result_files import ResultFiles


class Tally:
    """Goes on from `start`. `tests` has the node ids and names to measure."""

    def __init__(
        self,
        place: ResultFiles,
        metadata: Metadata,
        start: Sweep,
        tests: dict[str, str],
        zone: tzinfo,
    ) -> None:
        self.place, self.metadata, self.names, self.zone = place, metadata, tests, zone
        names = {*tests.values()}
        self.results = {}
        for result in start.results:
            # Match by node id where there is one, since names can change between sweeps.
            if result.node_id is None or result.node_id in tests or result.test_name not in names:
                name = tests.get(result.node_id or "", result.test_name)
                operation = name.removeprefix("test_")
                self.results[name] = replace(result, test_name=name, operation_name=operation)
        self.wanted: dict[str, int] = {}  # how many runs each test has to go
        repeat = metadata.repeat or 1
        for test, name in tests.items():
            old = self.results.get(name)
            # One test's samples are all taken the same way.
            if old and len(old.runs) < repeat and (old.method or "isolated") != metadata.method:
                del self.results[name]
            done = len(self.results[name].runs) if name in self.results else 0
            if done < repeat:
                self.wanted[test] = repeat - done
        # Tests that failed before run last, so that they cannot block the others again.
        due = sorted(self.wanted.items(), key=lambda one: tests[one[0]] in start.metadata.failures)
        self.wanted = dict(due)
        again = {tests[test] for test in self.wanted}
        self.failures = {
            name: why for name, why in start.metadata.reasons.items() if name not in again
        }
        self.skipped = {n: why for n, why in start.metadata.skipped.items() if n not in again}
        self.others = [name for name in start.metadata.unfinished if name not in names]

    def record(self, outcome: Outcome, card: str | None) -> None:
        now = datetime.now(self.zone)
        for one in outcome.attempts:
            name = self.names[one.test]
            self.wanted[one.test] = 0 if one.kind == "fatal" else self.wanted[one.test] - 1
            if one.reason:
                reasons = self.skipped if one.kind == "skipped" else self.failures
                reasons[name] = one.reason
            if one.kernel_ns is None:
                continue
            runs, cards = [float(one.kernel_ns)], [card]
            if old := self.results.get(name):
                runs = [*old.runs, *runs]
                cards = [*(old.cards or [None] * len(old.runs)), card]
            self.results[name] = replace(
                result_of(name, runs, now.isoformat(timespec="microseconds")),
                node_id=one.test,
                method=self.metadata.method,
                wall_seconds=round(one.seconds, 3),
                cards=cards if any(cards) else [],
            )
        self.metadata = replace(self.metadata, board=self.metadata.board or outcome.board)
        self.save()
        if outcome.log:
            logs = self.place.folder / "logs"
            files.make_folder(logs)
            files.write(logs / f"{self.place.stamp}_{now:%H%M%S_%f}.log", outcome.log)

    def as_sweep(self) -> Sweep:
        order = {name: n for n, name in enumerate(self.names.values())}
        unfinished = [self.names[test] for test, more in self.wanted.items() if more > 0]
        metadata = replace(
            self.metadata,
            failures=self.failures,
            skipped=self.skipped,
            unfinished=[*self.others, *unfinished],
        )
        results = sorted(self.results.values(), key=lambda r: order.get(r.test_name, -1))
        return sweep_of(metadata, results, [*self.failures])

    def save(self) -> None:
        files.write(self.place.partial, self.as_sweep().as_json())
