"""tt-run's folders, and the board that a run's hosts imply."""

from pathlib import Path

import pytest

import made

EARLY, LATE = "2026_01_01_10_00_0", "2026_01_02_10_00_0"


def rank(number, date, ns, top="runs/ttrun"):
    """Each host dates its own report, here a second after the last."""
    folder = Path(top, f"rank{number}/reports/{date}{number % 10}")
    folder.mkdir(parents=True)
    rows = made.eager(*made.spell("abc", ns))
    return made.write(folder / f"ops_perf_results_{folder.name}.csv", rows)


def test_rank_folders_are_the_hosts_of_the_newest_run(cli, as_json):
    for number, ns in enumerate([20_000, 30_000, 25_000]):
        rank(number, LATE, ns)
        rank(number, EARLY, 90_000)
    for folder in ("runs", "runs/ttrun"):
        found = as_json("report", folder)
        assert (found["devices"], found["totals"]["kernel_ns"]) == (3, 90_000)
        assert not found["warnings"]
    assert as_json("op", "runs", 2)["kernel_ns"] == 30_000
    assert as_json("layers", "runs")["groups"]["model"]["a_0"]["kernel_duration"] == 30_000
    assert as_json("report", "runs/ttrun/rank0")["devices"] == 1


def test_repeated_runs_keep_their_hosts_together(cli, as_json):
    for side, slow in (("before", 30_000), ("after", 60_000)):
        for date in (EARLY, LATE):
            rank(0, date, 10_000, f"{side}/ttrun")
            rank(1, date, slow, f"{side}/ttrun")
    found = as_json("diff", "before", "after")
    assert (found["before_ns"], found["after_ns"]) == (90_000, 180_000)
    cli("baseline", "before", "-o", "targets.json")
    cli("check", "before", "--targets", "targets.json")
    cli("check", "after", "--targets", "targets.json", code=1)


def test_a_host_that_lacks_the_newest_run_is_named_and_its_older_one_unused(as_json):
    for number in range(3):
        rank(number, EARLY, 90_000)
    rank(0, LATE, 10_000)
    rank(2, LATE, 20_000)
    found = as_json("report", "runs")
    assert found["totals"]["kernel_ns"] == 60_000
    assert "no trace from rank 1" in found["warnings"][0]


def test_ranks_that_do_not_count_from_zero_are_separate_runs(as_json):
    rank(8, EARLY, 10_000, "lora")
    rank(16, LATE, 10_000, "lora")
    assert as_json("report", "lora")["devices"] == 1


def gather(chips):
    piece, whole = made.tensor(1024, 1024), made.tensor(1024, 4096)
    return made.eager(
        made.op(
            "AllGatherAsyncDeviceOperation",
            dict.fromkeys(range(chips), 900_000),
            inputs=[piece],
            outputs=[whole],
            attributes={"ring_size": 4, "num_links": 1, "topology": "Topology::Linear"},
            DEVICE_ARCH="blackhole",
            AVAILABLE_WORKER_CORE_COUNT=120,
        )
    )


@pytest.mark.parametrize(
    ("chips", "flags", "link_gbps"),
    [
        (32, [], 25),
        (32, ["--arch", "blackhole"], 25),
        (32, ["--arch", "p150"], 50),
        (8, [], 50),
        (8, ["--arch", "bh_galaxy"], 25),
        (8, ["--arch", "blackhole-galaxy"], 25),
        (8, ["--arch", "galaxy"], 25),
    ],
)
def test_a_blackhole_galaxy_has_slower_links(report, chips, flags, link_gbps):
    (op,) = report(gather(chips), *flags)["ops"]
    assert op["floor_ns"] == pytest.approx(3 * 1024 * 1024 * 2 / link_gbps, rel=1e-3)
