import csv
import gzip
import io
import json
import os
import zipfile
from pathlib import Path

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

import made
import tenspeed
from made import END, GAP, KERNEL, START, eager, matmul, op, signpost
from tenspeed.ops.attributes import field, parse_attributes
from tenspeed.trace import source, table

ROWS = eager(
    signpost("start"),
    matmul(19, 1024, 4096, 1_234_567, attributes={"program_config": "C(in0_block_w=4;x={1; 2})"}),
    op("Softmax", 147_058, gap=20_000),
    op("Unary", 12_000, attributes={"json": '{"a": 1}'}),
)
TEXT = made.text(ROWS)


def numbers_as(form, **dialect):
    rows = [{k: form(v) if isinstance(v, int) else v for k, v in row.items()} for row in ROWS]
    return made.text(rows, **dialect).encode()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook():
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"strings_to_numbers": True}) as book:
        book.add_worksheet("notes").write(0, 0, "mine")
        sheet = book.add_worksheet("ops")
        for n, row in enumerate(csv.reader(io.StringIO(TEXT))):
            sheet.write_row(n, 0, row)
    return buffer.getvalue()


FORMS = {
    "gzip": gzip.compress(TEXT.encode()),
    "zip": zipped({"notes.csv": "a,b", "x/ops_perf_results_1.csv": TEXT}),
    "xlsx": workbook(),
    "bom": TEXT.encode("utf-8-sig"),
    "utf16 tabs": made.text(ROWS, delimiter="\t").encode("utf-16"),
    "all quoted": made.text(ROWS, quoting=csv.QUOTE_ALL).encode(),
    "carriage returns": TEXT.replace("\r\n", "\r").encode(),
    "blank lines": TEXT.replace("\r\n", "\n\n").encode(),
    "no last newline": TEXT.rstrip().encode(),
    "title": f"My run,,\n\n{TEXT}".encode(),
    "lower-case header": TEXT.replace("OP CODE", " op code ").encode(),
    "index column": "".join(f"{n or ''},{x}" for n, x in enumerate(TEXT.splitlines(True))).encode(),
    "floats": numbers_as(float),
    "thousands": numbers_as("{:,}".format),
    "two decimals": numbers_as("{:,.2f}".format),
    "three decimals": numbers_as("{:.3f}".format),
    "german": numbers_as(lambda n: f"{n:,}".replace(",", ".") + ",0", delimiter=";"),
    "exponents": numbers_as("{:.12E}".format),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_resaved_trace_reads_like_the_original(report, form):
    original = report(ROWS)
    Path("trace.csv").write_bytes(FORMS[form])
    assert report("trace.csv") == original
    assert original["totals"]["kernel_ns"] == 1_234_567 + 147_058 + 12_000


def test_cycles_rounded_by_a_spreadsheet_change_nothing(report):
    rows = eager(*(op(f"Unary{n}", gap=5 * 10**9) for n in range(9)))
    rows = [made.without(row, "DEVICE ARCH") for row in rows]
    rounded = [row | {c: f"{row[c] + 10**12:.5E}" for c in (START, END)} for row in rows]
    assert report(rounded) == report(rows)


def test_old_and_quasar_columns(report):
    Path("old.csv").write_text(TEXT.replace("_PAD[LOGICAL]", "").replace("32[19]", "32"))
    assert report("old.csv")["ops"][0]["shape"] == "32x1024x4096"
    text = TEXT.replace("OP TO OP LAT", "OP TO OP DM LAT").replace("FW DUR", "DM FW DUR")
    Path("new.csv").write_text(text.replace("wormhole_b0", "quasar"))
    result = report("new.csv")
    assert (result["arch"], result["ops"][1]["gap_ns"]) == ("quasar", 20_000)
    assert result["ops"][0]["flops_percent"] is None


def test_two_columns_are_enough(report):
    Path("bare.csv").write_text(f"OP CODE,{KERNEL}\nMatmul,5\nUnary,7\n")
    result = report("bare.csv")
    assert (result["totals"]["kernel_ns"], result["totals"]["elapsed_ns"]) == (12, None)
    assert result["arch"] is None


@pytest.mark.parametrize("form", ["gzip", "xlsx", "bom"])
def test_standard_input(cli, form):
    assert json.loads(cli("report", "-", "--json", stdin=FORMS[form]).out)["totals"]["ops"] == 3


def test_a_folder_means_its_newest_ops_csv(report):
    Path("reports/a [1]").mkdir(parents=True)
    for age, name, content in [
        (3, "reports/ops_perf_results_2.csv", made.text(eager(op("Old")))),
        (2, "reports/a [1]/ops_perf_results_1.csv", TEXT),
        (1, "reports/profile_log_device.csv", "a,b\n1,2\n"),
    ]:
        Path(name).write_text(content)
        os.utime(name, (1e9 - age, 1e9 - age))
    assert report("reports")["sources"] == ["reports/a [1]/ops_perf_results_1.csv"]


def test_a_line_cut_anywhere_is_never_misread():
    whole = TEXT.rstrip()
    for end in range(whole.rindex("\n") + 2, whole.rindex(",") + 1):
        result = tenspeed.report(tenspeed.load(io.StringIO(whole[:end])))
        assert result.totals.kernel_ns == 1_234_567 + 147_058, whole[:end]
        assert "(row 5) is cut" in result.warnings[0]


@pytest.mark.parametrize(
    "damage", [lambda x: x[: x.rindex("147058") + 3], lambda x: x.replace("{}", "{,}")]
)
def test_a_line_damaged_in_mid_file_is_left_out(report, damage):
    lines = TEXT.splitlines()
    Path("t.csv").write_text("\n".join([*lines[:3], damage(lines[3]), *lines[4:]]))
    result = report("t.csv")
    assert result["totals"]["kernel_ns"] == 1_234_567 + 12_000
    assert "(row 4)" in result["warnings"][0]


def test_a_kernel_that_outlasts_its_firmware_is_warned_of(report):
    assert (
        "firmware around it in row 3" in report([ROWS[1], ROWS[2] | {KERNEL: 10**7}])["warnings"][0]
    )


def test_a_cut_archive_gives_what_it_holds(report):
    packed = gzip.compress(made.text(eager(*(op("Unary", n) for n in range(2000)))).encode())
    Path("cut.gz").write_bytes(packed[: len(packed) // 2])
    result = report("cut.gz")
    assert [one["kernel_ns"] for one in result["ops"]] == list(range(len(result["ops"])))
    assert len(result["ops"]) > 800
    assert "cut short" in result["warnings"][0]


@pytest.mark.parametrize("cell", ["", "-", "nan", "inf", "-5", "1e30", 2**64 - 1, 5 * 10**9, "x"])
def test_a_bad_duration_costs_only_its_row(report, cell):
    result = report([*ROWS[:2], ROWS[2] | {KERNEL: cell}, ROWS[3]])
    assert result["totals"]["kernel_ns"] == 1_234_567 + 12_000
    assert result["totals"]["elapsed_ns"] == report(ROWS)["totals"]["elapsed_ns"]
    assert "1 of 3 ops (33.3%) went untimed" in result["warnings"][0]
    assert "row 4" in result["warnings"][0]


def test_a_stale_start_cycle_is_rejected_and_true_overlap_is_kept(report):
    rows = eager(op("A", 5_000_000), op("B", 5_000_000, gap=-5_000_000), op("C"), op("D"))
    stale = 7 * 10**9
    rows[2] |= {GAP: 1000 - stale, KERNEL: stale + 10_000, "DEVICE FW DURATION [ns]": stale}
    result = report(rows)
    assert [one["kernel_ns"] for one in result["ops"]] == [5_000_000, 5_000_000, None, 10_000]
    assert result["totals"]["elapsed_ns"] == 5_022_000


def test_a_repeated_header_and_a_total_row_are_not_ops(report):
    header = TEXT.partition("\n")[0]
    Path("joined.csv").write_text(f"{TEXT}{header}\n" + "Total" + "," * 15 + "1393625\n")
    result = report("joined.csv")
    assert result["totals"]["kernel_ns"] == 1_393_625
    assert "repeated header (row 6)" in result["warnings"][0]
    assert "(row 7)" in result["warnings"][1]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"\x00\x01\x02", "binary"),
        (b"a,b\n1,2\n", "not an ops CSV"),
        (b"ID,Total %,Op-to-Op Gap\n", "tt-perf-report's table"),
        (TEXT.partition("\n")[0].encode(), "no rows"),
        (made.text(ROWS, drop=[KERNEL]).encode(), "no DEVICE KERNEL DURATION"),
        (made.text([row | {KERNEL: ""} for row in ROWS]).encode(), "no device times"),
        ((TEXT + made.text(eager(op("Unary")))).encode(), "columns differ"),
        (b"\x1f\x8bnonsense", "cannot unpack"),
        (zipped({"a.csv": TEXT, "b.csv": TEXT}), "2 CSV files"),
        (zipped({"xl/workbook.xml": "?"}), "cannot unpack"),
        (f"OP CODE,{KERNEL}{',x' * 5000}\n".encode(), "over 4,096 columns"),
        (gzip.compress(TEXT.encode() + b"x" * 2**22), "over 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_input_gets_one_message(cli, content, words):
    Path("given.csv").write_bytes(content)
    refusal = cli("report", "given.csv", code=2)
    assert refusal.err.startswith("Error: given.csv: ")
    assert words in refusal.err
    assert (refusal.err.count("\n"), refusal.out) == (1, "")


def test_missing_file_and_empty_folder(cli):
    assert "no such file" in cli("report", "absent.csv", code=2).err
    assert "no ops CSV in or below" in cli("report", ".", code=2).err


def test_limits(cli, monkeypatch):
    with Path("huge.csv").open("wb") as file:
        file.truncate(8 * 2**30 + 1)
    assert "over 8 GiB" in cli("report", "huge.csv", code=2).err
    monkeypatch.setattr(table, "MAX_ROWS", 3)
    assert "over 3 rows" in cli("report", made.write("t.csv", ROWS), code=2).err
    monkeypatch.setattr(source, "MAX_BYTES", len(TEXT) - 20)
    assert "limit" in cli("report", "-", stdin=FORMS["gzip"], code=2).err


@given(st.data())
def test_any_damage_gives_a_report_or_a_clear_error(data):
    cells = list(csv.reader(io.StringIO(TEXT)))
    odd = st.sampled_from(["", "0", "-1", "9" * 18, "-" + "9" * 18, "1e400", '"', "0[0]", "{'"])
    for _ in range(data.draw(st.integers(1, 12))):
        row = data.draw(st.sampled_from(cells[1:]))
        row[data.draw(st.integers(0, len(row) - 1))] = data.draw(odd | st.text(max_size=5))
    try:
        result = tenspeed.report(tenspeed.load(io.StringIO("\n".join(map(",".join, cells)))))
    except tenspeed.TenspeedError as error:
        assert str(error).startswith("the stream: ")
    else:
        assert result.totals.kernel_ns == result.ops["kernel_ns"].sum() >= 0


@given(st.dictionaries(st.from_regex(r"[a-z]{1,8}", fullmatch=True), st.text('ab ;:=(){}[]"')))
def test_attributes_come_back_as_written(pairs):
    assert parse_attributes(str(pairs).replace(",", ";")) == pairs


def test_fields_of_nested_and_unbalanced_structs():
    text = "Cfg(grid=(x=8;y=8); output_padding = (0; 0); padding=((1; 1); (2; 2)); open={4"
    assert [field(text, name) for name in ("y", "output_padding", "padding", "open", "no")] == [
        *("8", "(0; 0)", "((1; 1); (2; 2))", "{4", None)
    ]
