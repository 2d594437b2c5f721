"""tt-metal's per-model reports: writing them, and `tenspeed merge`."""

import csv
import io
import math
import os
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import made
from tenspeed import TenspeedError, compat
from tenspeed.formats.model_reports import is_model_report, read_model_report
from tenspeed.formats.model_rows import DEVICE, Row, cells_of, model_csv
from tenspeed.model_reports.merge import judge_reports, merge_reports
from tenspeed.model_reports.views.merge import failure_sentences, merge_markdown

RATE, DURATION = "AVG DEVICE KERNEL SAMPLES/S", "AVG DEVICE KERNEL DURATION [ns]"
LOWER, UPPER = f"Lower Threshold {RATE}", f"Upper Threshold {RATE}"
HEADER = (
    "Model, Setting, Batch, First Run (sec), Second Run (sec), Compile Time (sec), "
    "Expected Compile Time (sec), Inference Time (sec), Expected Inference Time (sec), "
    "Throughput (batch*inf/sec), Inference Time CPU (sec), Throughput CPU (batch*inf/sec)"
)
FIGURES = "8, 12.50, 0.02, 12.48, 15.00, 0.0213, 0.0220, 375.5869, unknown, unknown"
DEVICE_HEADER = (
    "Model, Setting, Batch, AVG DEVICE FW SAMPLES/S, MIN DEVICE FW SAMPLES/S, "
    "MAX DEVICE FW SAMPLES/S, AVG DEVICE FW DURATION [ns], MIN DEVICE FW DURATION [ns], "
    f"MAX DEVICE FW DURATION [ns], {RATE}, {LOWER}, {UPPER}, MIN DEVICE KERNEL SAMPLES/S, "
    f"MAX DEVICE KERNEL SAMPLES/S, {DURATION}, MIN DEVICE KERNEL DURATION [ns], "
    "MAX DEVICE KERNEL DURATION [ns], AVG DEVICE BRISC KERNEL SAMPLES/S, "
    "MIN DEVICE BRISC KERNEL SAMPLES/S, MAX DEVICE BRISC KERNEL SAMPLES/S, "
    "AVG DEVICE BRISC KERNEL DURATION [ns], MIN DEVICE BRISC KERNEL DURATION [ns], "
    "MAX DEVICE BRISC KERNEL DURATION [ns]"
)


def failures_in(paths):
    return failure_sentences(judge_reports(paths))


@pytest.fixture(autouse=True)
def desk(cli, monkeypatch, tmp_path):
    for name in ("CI", "GITHUB_SHA", "GITHUB_REF_NAME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))


def only(pattern):
    [path] = Path().glob(pattern)
    return path


def end_to_end(model="toy", setting="bf16", seconds=0.0213, expected=0.022, compiling=15):
    compat.prep_perf_report(model, 8, 12.5, seconds, compiling, expected, setting)


def results(ns=10e6, spread=0):
    """As `run_device_perf` gives them for a batch of 8, so 10 ms is 800 samples/s."""
    found = {}
    for part, mean in (("FW", 2 * ns), ("KERNEL", ns), ("BRISC KERNEL", ns / 2)):
        times = {"AVG": mean, "MIN": mean * (1 - spread), "MAX": mean * (1 + spread)}
        for name, other in (("AVG", "AVG"), ("MIN", "MAX"), ("MAX", "MIN")):
            found[f"{name} DEVICE {part} SAMPLES/S"] = 8e9 / times[other]
        found |= {f"{name} DEVICE {part} DURATION [ns]": one for name, one in times.items()}
    return found


def device(expected, model="toy", measured=None, margin=0.2):
    measured = measured or results()
    thresholds = compat.check_device_perf(measured, margin, expected)
    compat.prep_device_perf_report(model, 8, measured, thresholds, "bf16")


def merged(pattern="Models_*.csv"):
    """As the least careful of readers takes it: skip two lines, and split at each comma."""
    header, *rows = only(pattern).read_text("utf-8").splitlines()[2:]
    titles = [title.strip() for title in header.split(",")]
    return [dict(zip(titles, map(str.strip, row.split(",")), strict=True)) for row in rows]


def pasted(header=DEVICE_HEADER):
    """What tt-metal's merge makes of the device reports here."""
    rows = [path.read_text().split("\n")[1] for path in sorted(Path().glob("device_perf_*"))]
    return write("old.csv", f"hash: {'a' * 40} ", f"{header} ", *rows, "")


def write(name, *lines):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("\n".join(lines), "utf-8")
    return Path(name)


def test_an_end_to_end_report_has_tt_metals_bytes():
    end_to_end("org/toy")
    path = Path(time.strftime("perf_org_toy_bf16_%Y_%m_%d.csv"))
    assert path.read_bytes() == f"{HEADER}\norg/toy, bf16, {FIGURES}".encode()
    compat.prep_perf_report("org/toy", 8, 12.5, 0.0213, 15, 0.022, "bf16", inference_time_cpu=2)
    assert path.read_text().endswith("375.5869, 2.0000, 4.0000")
    assert [*Path().iterdir()] == [path]


def test_a_device_report_has_tt_metals_bytes():
    device({RATE: 800}, measured={RATE: 812.5, DURATION: 9846154, "IDLE SAMPLES/S": math.inf})
    assert Path(time.strftime("device_perf_toy_bf16_%Y_%m_%d.csv")).read_text() == (
        f"Model, Setting, Batch, {RATE}, {LOWER}, {UPPER}, {DURATION}, IDLE SAMPLES/S\n"
        "toy, bf16, 8, 812.5000, 640.0000, 960.0000, 9846154, inf"
    )


@pytest.mark.parametrize("value", [74.9, 125.1, math.nan, math.inf])
def test_check_device_perf_logs_a_miss_and_raises_if_asked(value, caplog):
    for end in (75, 125):
        compat.check_device_perf({RATE: end}, 0.25, {RATE: 100}, assert_on_fail=True)
    assert not caplog.text
    assert compat.check_device_perf({RATE: value}, 0.25, {RATE: 100}) == {LOWER: 75, UPPER: 125}
    assert "allowed 75 to 125" in caplog.text
    with pytest.raises(AssertionError, match=RATE):
        compat.check_device_perf({RATE: value}, 0.25, {RATE: 100}, assert_on_fail=True)


def test_merged_files_have_tt_metals_bytes_and_are_not_merged_again(cli):
    made.git("init", "-b", "topic")
    made.git("commit", "-m", "One", "--allow-empty")
    commit = made.git("rev-parse", "HEAD")
    end_to_end("zed")
    end_to_end()
    device({RATE: 800})
    for _ in range(2):
        assert "Passed: 3 model reports" in cli("merge", ".").out
    top = f"branch: topic \nhash: {commit} \n"
    assert Path(time.strftime("Models_Perf_%Y_%m_%d.csv")).read_text() == (
        f"{top}{HEADER.replace('(batch', '(Batch')} \ntoy, bf16, {FIGURES}\nzed, bf16, {FIGURES}\n"
    )
    assert Path(time.strftime("Models_Device_Perf_%Y_%m_%d.csv")).read_text() == (
        f"{top}{DEVICE_HEADER} \ntoy, bf16, 8, 400, 400, 400, 20000000, 20000000, 20000000, 800, "
        "640.0000, 960.0000, 800, 800, 10000000, 10000000, 10000000, 1600, 1600, 1600, 5000000, "
        "5000000, 5000000\n"
    )
    assert "is being read" in cli("merge", only("Models_Perf_*"), code=2).err
    only("Models_Perf_*").rename("renamed.csv")
    assert "Passed: 3 model reports" in cli("merge", ".").out


@pytest.mark.parametrize(
    ("seconds", "compiling", "kinds"),
    [
        (0.1, 15, ["ok", "ok"]),
        (0.08, 15, ["ok", "ok"]),
        (0.1001, 15, ["slower", "ok"]),
        (0.0799, 15, ["faster", "ok"]),
        (0, 15, ["unusable", "ok"]),
        (0.09, 12, ["ok", "slower"]),
        (0.09, 0, ["ok"]),
    ],
)
def test_inference_has_a_band_and_compilation_a_ceiling(as_json, seconds, compiling, kinds):
    end_to_end(seconds=seconds, expected=0.1, compiling=compiling)
    result = as_json("merge", ".", "-o", "out", code=int({*kinds} != {"ok"}))
    assert [verdict["kind"] for verdict in result["models"][0]["verdicts"]] == kinds
    assert result["files"] == [str(only("out/*"))]


def test_fault_1_thresholds_on_duration_shift_no_column_and_can_fail(cli):
    device({DURATION: 8e6})
    shown = cli("merge", ".", code=1).said
    assert f"{DURATION} is too slow: 10000000, allowed 6400000 to 9600000" in shown
    [row] = merged()
    assert [row[c] for c in (RATE, LOWER, UPPER, DURATION)] == [
        *("800", "833.3333", "1250.0000", "10000000")
    ]


def test_two_pairs_of_thresholds_merge_to_the_tighter_and_others_are_still_checked(cli):
    device({RATE: 800, DURATION: 10e6, "MAX DEVICE FW SAMPLES/S": 100})
    assert "MAX DEVICE FW SAMPLES/S is faster" in cli("merge", ".", code=1).said
    assert [merged()[0][c] for c in (LOWER, UPPER)] == ["666.6667", "960.0000"]


@pytest.mark.parametrize("spread", [0, 0.01])
def test_fault_1_a_shifted_row_of_an_old_merged_file_is_put_back(cli, spread):
    device({DURATION: 8e6}, "slow", results(spread=spread))
    device({DURATION: 10e6}, "sound", results(spread=spread))
    device({RATE: 1000}, "on_the_limit", results(spread=spread))
    shown = cli("merge", pasted(), code=1).said
    assert "Failed: 1 slower; 3 model reports" in shown
    assert "columns of sound (bf16) were shifted" in shown
    assert [row[DURATION] for row in merged()] == ["10000000"] * 3
    assert f"hash: {'a' * 40} \n" in only("Models_*").read_text()


@pytest.mark.parametrize("spread", [0, 0.01])
@pytest.mark.parametrize("part", [None, "FW", "BRISC KERNEL"])
def test_fault_1_a_shifted_row_that_cannot_be_put_back_does_not_pass(cli, part, spread):
    device({f"AVG DEVICE {part} SAMPLES/S": 99} if part else {}, measured=results(spread=spread))
    assert "cannot be judged" in cli("merge", pasted(), code=1).said
    assert merged()[0][DURATION] == "unknown"
    assert failures_in([only("Models_*")])


def test_fault_2_no_reports_and_header_only_reports_do_not_pass(cli):
    assert "no per-model report" in cli("merge", ".", code=2).err
    old = write("Models_Perf_2024_01_02.csv", "hash: abc ", HEADER, "")
    assert "no per-model report" in cli("merge", ".", code=2).err
    assert "a header and no model" in cli("merge", old, code=2).err
    write("perf_toy_bf16_2024_01_02.csv", HEADER)
    assert "a header and no model" in cli("merge", ".", code=2).err
    assert [*Path().glob("Models_*")] == [old]


def test_fault_2_a_model_that_crashed_is_named(as_json):
    end_to_end("toy, large")
    names = ["--expect", "toy, large", "--expect", "toy, large_bf16"]
    assert as_json("merge", ".", *names)["passed"]
    assert as_json("merge", ".", *names, "--expect", "bert", code=1)["missing"] == ["bert"]


def test_fault_3_a_run_that_crosses_midnight_keeps_its_earlier_files(cli):
    write("perf_early_bf16_2024_01_01.csv", HEADER, f"early, bf16, {FIGURES}")
    write("perf_late_bf16_2024_01_02.csv", HEADER, f"late, bf16, {FIGURES}")
    assert "perf_early_bf16_2024_01_01.csv of 2024-01-01" in cli("merge", ".").said
    assert [row["Model"] for row in merged()] == ["early", "late"]


def test_a_report_that_is_not_from_today_is_warned_of(as_json):
    end_to_end()
    assert as_json("merge", ".", "--expect", "toy")["warnings"] == []
    only("perf_*").rename("perf_toy_bf16_2024_01_01.csv")
    [warning] = as_json("merge", ".", "--expect", "toy")["warnings"]
    assert "not from today: perf_toy_bf16_2024_01_01.csv" in warning


def test_another_batch_size_overwrites_no_report(as_json):
    compat.prep_perf_report("toy", 1, 12.5, 9.0, 15, 0.022, "bf16")
    end_to_end()
    end_to_end()
    models = as_json("merge", ".", code=1)["models"]
    assert sorted((one["batch"], one["passed"]) for one in models) == [(1, False), (8, True)]


def test_thresholds_that_the_merged_file_lacks_are_warned_of(as_json):
    device({RATE: 800, DURATION: 10e6}, "kept")
    device({"AVG DEVICE FW SAMPLES/S": 800}, "lost")
    [warning] = as_json("merge", ".", code=1)["warnings"]
    assert "may pass where lost (bf16) fails" in warning


def test_a_threshold_that_matches_no_result_fails(cli, caplog):
    typo = "AVG DEVICE KERNEL SAMPLE/S"
    compat.prep_device_perf_report("toy", 8, results(), {f"Lower Threshold {typo}": 1, RATE: 1}, "")
    assert [record.levelname for record in caplog.records] == ["ERROR", "WARNING"]
    assert f"{typo} cannot be judged: missing" in cli("merge", ".", code=1).said


@pytest.mark.parametrize(
    ("measured", "code"),
    [
        ({RATE: math.inf}, 1),
        ({DURATION: 0}, 1),
        ({DURATION: -5}, 1),
        (
            {
                "AVG DEVICE BRISC KERNEL SAMPLES/S": math.inf,
                "AVG DEVICE BRISC KERNEL DURATION [ns]": 0,
            },
            0,
        ),
    ],
)
def test_no_model_runs_in_no_time_although_one_risc_may(cli, measured, code):
    device({}, measured=results() | measured)
    assert ("cannot be judged" in cli("merge", ".", code=code).out) == bool(code)


def test_a_later_day_replaces_a_report_only_in_its_own_folder(cli):
    slow = f"toy, bf16, {FIGURES.replace('0.0213', '0.0300')}"
    write("n150/perf_toy_bf16_2024_01_01.csv", HEADER, slow)
    write("n150/perf_toy_bf16_2024_01_02.csv", HEADER, f"toy, bf16, {FIGURES}")
    assert "Left out" in cli("merge", ".").said
    write("n300/perf_toy_bf16_2024_01_01.csv", HEADER, slow)
    assert "Failed: 1 slower; 2 model reports" in cli("merge", ".", "n300", code=1).out


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("a, b,c", "a; b;c"),
        ("a\r\nb\u2028c\0", "a  b c"),
        ("/../../up", "/../../up"),
        ('"open', "'open"),
        *((f" {start}SUM(1)", f"'{start}SUM(1)") for start in "=+-@"),
        ("é" * 300, "é" * 300),
    ],
    ids=range(9),
)
def test_fault_4_no_name_shifts_a_column_leaves_the_folder_or_is_a_formula(cli, name, cell):
    for _ in range(2):
        end_to_end(name, name)
    device({RATE: 800}, name)
    assert [path.is_file() for path in Path().iterdir()] == [True, True]
    assert only("perf_*").read_text("utf-8") == f"{HEADER}\n{cell}, {cell}, {FIGURES}"
    cli("merge", ".", "--expect", name)
    assert [merged("Models_Device_*")[0][c] for c in ("Model", "Batch", RATE)] == [cell, "8", "800"]


@pytest.mark.parametrize(("model", "setting"), [("a, b", "c"), ("a", "b,c"), ("a", "32, 64")])
def test_fault_4_a_comma_that_tt_metal_wrote_shifts_nothing(model, setting):
    path = write(f"perf_{model}_{setting}_2024_01_02.csv", HEADER, f"{model}, {setting}, {FIGURES}")
    [row] = read_model_report(path).rows
    assert (row.model, row.setting.replace(" ", "")) == (model, setting.replace(" ", ""))
    assert (row.batch_size, row.figures["Inference Time (sec)"]) == (8, 0.0213)


def test_fault_4_every_data_row_counts():
    rows = f"a, x, {FIGURES}", f"b, x, {FIGURES.replace('0.0213', '0.0300')}"
    assert failures_in([write("both.csv", HEADER, *rows)]) == [
        "b (x): Inference Time (sec) is too slow: 0.03, allowed 0.0176 to 0.022."
    ]


def test_fault_5_a_time_below_a_millisecond_keeps_its_digits(cli):
    end_to_end(seconds=0.00012345678, expected=0.00013)
    cli("merge", ".")
    columns = "Second Run (sec)", "Inference Time (sec)", "Expected Inference Time (sec)"
    assert [merged()[0][column] for column in columns] == ["0.0001235", "0.0001235", "0.00013"]


def test_fault_5_rounding_hides_no_slowdown(cli):
    end_to_end(seconds=0.00104, expected=0.001)
    assert "too slow: 0.00104" in cli("merge", ".", code=1).said


@pytest.mark.parametrize(
    "report",
    [
        lambda: end_to_end(seconds=math.nan),
        lambda: end_to_end(expected=math.nan),
        lambda: end_to_end(compiling=math.nan),
        lambda: device({RATE: math.nan}),
        lambda: device({DURATION: math.nan}),
        lambda: device({RATE: 800}, measured=results(math.nan)),
        lambda: device({RATE: 800}, measured=results() | {DURATION: math.nan}),
        lambda: write("a.csv", f"Model, Setting, Batch, {RATE}, {LOWER}", "a, b, 1, 800, "),
        lambda: write("a.csv", f"Model, Setting, Batch, {RATE}, {LOWER}", "a, b, 1, , 700"),
    ],
    ids=range(9),
)
def test_fault_6_nan_never_passes(as_json, report):
    report()
    assert "cannot be judged" in as_json("merge", ".", code=1)["failures"][0]
    assert failures_in([only("Models_*")])


def test_fault_6_model_and_setting_come_from_the_cells_and_overwrite_no_other(as_json):
    for model, setting in [("a_b", "c"), ("a", "b_c")] * 2:
        end_to_end(model, setting)
    models = as_json("merge", ".")["models"]
    assert sorted((one["model"], one["setting"]) for one in models) == [("a", "b_c"), ("a_b", "c")]


def test_the_oldest_form_is_read_and_said_to_be_unjudged(cli):
    header = (
        "Model, Setting, Batch, First Run (sec), Second Run (sec), Compiler Time (sec), Inference "
        "Time GS (sec), Throughput GS (Batch*inf/sec), Inference Time CPU (sec), Throughput CPU "
        "(Batch*inf/sec) "
    )
    old = write("perf.csv", header, "bert, base, 1, 9.00, 0.50, 8.50, 0.5000, 2.0000, 1.0, 1.0")
    assert "No threshold judges the speed of bert (base)" in cli("merge", old).said
    assert ",".join(merged()[0].values()) == (
        "bert,base,1,9.00,0.50,8.50,unknown,0.5000,unknown,2.0000,1.0,1.0"
    )


def test_the_device_form_without_durations_is_read(cli):
    device({RATE: 2000}, measured={k: v for k, v in results().items() if "DURATION" not in k})
    old = pasted(", ".join(c for c in DEVICE_HEADER.split(", ") if "DURATION" not in c))
    assert "too slow: 800, allowed 1600 to 2400" in cli("merge", old, code=1).said
    assert merged()[0]["AVG DEVICE BRISC KERNEL SAMPLES/S"] == "1600"


def test_a_model_without_thresholds_gets_bounds_that_tt_metal_can_read(cli):
    device({})
    assert "No threshold judges" in cli("merge", ".").said
    assert [float(merged()[0][c]) for c in (LOWER, UPPER)] == [0, math.inf]
    assert "No threshold judges" in cli("merge", only("Models_*"), "-o", "again").said


_NAMES = st.text(st.sampled_from("ab _;/=-@é1.|"), max_size=8).map(str.strip)
_VALUES = st.dictionaries(
    st.sampled_from([RATE, DURATION, LOWER, UPPER, "MY COUNT"]),
    st.floats(allow_nan=False),
    min_size=1,
)


@given(
    names=st.tuples(_NAMES, _NAMES),
    values=_VALUES,
    separator=st.sampled_from([None, ",", ";", "\t"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_row_survives_writing_and_saving_again(
    tmp_path_factory, names, values, separator, quoting, ending, encoding
):
    text = model_csv(Row(DEVICE, *names, "8", cells_of(DEVICE, values, exact=True))).decode()
    if separator:
        header, cells = (line.split(",") for line in text.split("\n"))
        cells[3:] = [cell.replace(".", "," if separator == ";" else ".") for cell in cells[3:]]
        saved = io.StringIO()
        writer = csv.writer(saved, delimiter=separator, quoting=quoting, lineterminator=ending)
        writer.writerows([[*header, ""], [], [*cells, ""]])
        text = saved.getvalue()
    path = tmp_path_factory.getbasetemp() / "saved.csv"
    path.write_bytes(text.encode(encoding))
    [row] = read_model_report(path).rows
    assert (row.model, row.setting, row.batch_size, row.figures) == (*names, 8, values)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ([], "no model report"),
        (["\0\1\2"], "no model report"),
        ([HEADER, f"a, b, {FIGURES[:20]}"], "line 2: the row has 6 cells for 12 columns"),
        ([HEADER, f"a, b, 8, {FIGURES}, 1"], "14 cells for 12 columns"),
        ([HEADER, f"a, b, {FIGURES.replace('0.0213', 'fast')}"], "(sec) is 'fast'"),
        ([f"{HEADER}, Batch"], "two columns are named Batch"),
        ([HEADER + ", x" * 1000], "1,000 columns"),
        ([HEADER, "x" * 200_000], "field larger"),
        ([HEADER, *[f"a, b, {FIGURES}"] * 10_001], "10,000 rows"),
        ([HEADER, " " * 2**22], "4 MiB"),
    ],
    ids=range(10),
)
def test_a_damaged_report_is_named_and_costs_no_other_its_row(cli, as_json, lines, words):
    path = write("perf_toy_bf16_2024_01_02.csv", *lines)
    said = cli("merge", ".", code=2).err
    assert words in said
    assert path.name in said
    end_to_end("sound")
    assert as_json("merge", ".", code=1)["failures"] == [said.removeprefix("Error: ").strip()]
    assert [row["Model"] for row in merged()] == ["sound"]
    cli("merge", ".", "perf_mistyped_x_2024_01_02.csv", code=2)


def test_reports_are_told_from_other_files(cli):
    end_to_end()
    renamed = only("perf_*").rename("mine.txt")
    others = [write("perf_summary.csv", "a,b", "1,2"), write("notes.json", "{}"), Path("absent")]
    os.mkfifo("pipe.csv")
    assert [*filter(is_model_report, [renamed, *others, Path("pipe.csv")])] == [renamed]
    assert "1 model report" in cli("merge", ".", renamed).out
    with pytest.raises(TenspeedError, match="absent: cannot read"):
        failures_in([Path("absent")])
    write("eltwise_perf_results_1_final.json", "{}")
    assert "apart" in cli("merge", ".", renamed, code=2).err
    assert "--expect is for model reports" in cli("merge", ".", "--expect", "toy", code=2).err


def test_markdown_leads_with_failures_and_keeps_names_as_text():
    for number in range(45):
        end_to_end(f"a{number}")
    end_to_end("z|<b>@team", seconds=0.03)
    page = merge_markdown(merge_reports([Path()], Path("out"))).decode()
    assert page.startswith("### Failed: 1 slower; 46 model reports read")
    assert "- z\\|\\<b\\>\\@\u2060team (bf16): Inference Time (sec) is too slow: 0.03" in page
    assert "---: |\n| slower | `z\\|<b>@team` |" in page
