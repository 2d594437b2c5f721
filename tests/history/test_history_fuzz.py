"""Whatever a result or a store holds, the history answers, or gives one error that names it."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import made
from made_model import block, flags, model, trace
from tenspeed.history.store import log
from test_fuzz import PLAIN, RECORD, altered, damaged, goes_through_the_history, some, survives

pytestmark = pytest.mark.usefixtures("cli")

FORGE = {
    "model": "toy",
    "config": {"optimization_level": 1, "display_name": "a", "ttnn_total_ops": 5},
    "batch_size": 8,
    "device_info": {"device_name": "a", "arch": "wormhole", "device_count": 2, "mesh_shape": [2]},
    "measurements": [
        {"measurement_name": name, "value": 2.0, "iteration": 1}
        for name in ("total_samples", "total_time", "ttft")
    ],
}
WIDE = "time,commit,host,latency (ms),tokens_per_s\n" + "".join(
    f"2026.03.0{day} 3:00:00 +0100,c{day},a,{10 + 5 * (day > 4)}.5,900\n" for day in range(1, 10)
)
PER_OP = "ID,OP Code,Device,Device Time,Cores\n" + "".join(
    f"{n},Matmul 32 x 64 x {32 * n},0,{n}.5,8\n" for n in range(2, 6)
)


@some(4)
@given(document=altered(FORGE))
def test_any_forge_result(document):
    Path("t.json").write_text(json.dumps(document))
    goes_through_the_history("t.json")


@some(6)
@given(content=damaged(WIDE) | damaged(PER_OP))
def test_any_wide_or_per_op_csv(content):
    Path("t.csv").write_bytes(content)
    goes_through_the_history("t.csv")


KINDS = pl.Binary, pl.Boolean, pl.Date, pl.Datetime, pl.Float64, pl.Int8, pl.Null, pl.String


@pytest.fixture
def exported(cli):
    Path("a.csv").write_text(PLAIN)
    cli("history", "import", "a.csv")
    cli("history", "export", "-o", "a.parquet")


@some(6)
@given(data=st.data())
def test_any_parquet(exported, data):
    table = pl.read_parquet("a.parquet")
    name = data.draw(st.sampled_from(table.columns))
    cells = st.sampled_from([None, -1, 2**62, float("inf"), "", "\0", [1], {"a": 1}]).map(pl.lit)
    casts = st.sampled_from(KINDS).map(lambda kind: pl.lit(None).cast(kind))
    table.with_columns(data.draw(cells | casts).alias(name)).write_parquet("t.parquet")
    content = bytearray(Path("t.parquet").read_bytes())
    for _ in range(data.draw(st.integers(0, 2))):
        content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    Path("t.parquet").write_bytes(content)
    goes_through_the_history("t.parquet")


ENTRY = {"batch_size": 1, "perf": {"decode_t/s": 20, "tolerance": 0.1}, "accuracy": {"top1": 90}}
TARGETS = {"targets": {"llama": {"aliases": ["a"], "skus": {"wh_n150": {"entries": [ENTRY]}}}}}
DECODED = [one | {"step_name": "inference_decode"} for one in RECORD["measurements"]]


@some(20)
@given(both=altered({"targets": TARGETS, "record": RECORD | {"measurements": DECODED}}))
def test_any_model_targets(both):
    Path("t.yaml").write_text(yaml.safe_dump(both.get("targets")))
    Path("r.json").write_text(json.dumps(both.get("record")))
    for outputs in ("--json", "--junit t.xml --markdown t.md"):
        survives(f"check r.json --targets t.yaml --sku n150 {outputs}", "t.yaml", "r.json")


@pytest.fixture
def outlined(cli):
    for day in range(2):
        cli("history", "import", trace("t.csv", model(32, 2 + day), day), *flags(day, "toy"))


@some(4)
@given(data=st.data())
def test_any_stored_outline(outlined, data):
    with closing(sqlite3.connect(shutil.copy("tenspeed.db", "t.db"))) as store, store:
        rows = store.execute("SELECT id, text FROM tenspeed_outlines ORDER BY id").fetchall()
        name, text = data.draw(st.sampled_from(rows))
        outline = json.loads(text)
        part = data.draw(st.sampled_from([*outline]))
        text = json.dumps(outline | {part: data.draw(altered(outline[part]))})
        store.execute("UPDATE tenspeed_outlines SET text = ? WHERE id = ?", (text, name))
    for view in ("changes --all", "site -o site"):
        survives(f"history {view} --db t.db", "t.db")


@pytest.fixture
def logged(cli, as_json, git_db):
    """A clone of a git store with rows in every table, and a row of each write."""
    made.nights("daily", lambda day: {"test_a": 1000 + 500 * (day > 3)}, 8)
    cli("history", "import", "daily", "--db", git_db)
    cli("history", "import", trace("t.csv", block(32), 0), *flags(0, "toy"), "--db", git_db)
    [event] = [e for e in as_json("history", "changes", "--db", git_db)["events"] if e["changes"]]
    cli("history", "triage", event["id"], "noise", "--db", git_db)
    made.git("clone", git_db[4:], "clone")
    made.git("init", "--bare", "-b", "main", "fuzzed.git")
    lines = (path.read_text().splitlines() for path in sorted(Path("clone").glob("*/log/*/*")))
    changes = [json.loads(own[-1]) for own in lines]
    sent = {"recipient": "SLACK_WEBHOOK_URL", "branch": "main", "event": "a", "recovery": 0}
    sent |= {"sent_at": "2026-01-01 00:00:00.000000", "subjects": "[]"}
    changes.append({"do": "put", "table": "deliveries", "row": sent})
    return made.git("rev-parse", "HEAD", cwd="clone"), changes


def push_log_file(start, change):
    """As a writer would, so that its name is right for its content."""
    content = f'{{"format": 1}}\n{json.dumps(change)}\n'.encode()
    made.git("reset", "--hard", start, cwd="clone")
    Path(f"clone/{log.LOG}/00000/0000005-{log.name_of(content)}.jsonl").write_bytes(content)
    for words in (("add", "."), ("commit", "-m", "By hand")):
        made.git(*words, cwd="clone")
    made.git("push", "--force", "../fuzzed.git", "HEAD:main", cwd="clone")


def test_any_log_file(logged, cli):
    start, changes = logged
    for change, cells in ((changes[0], {"measured_at": 1}), (changes[2], {"tests": "1"})):
        push_log_file(start, change | {"row": change["row"] | cells})
        said = cli("history", "changes", "--db", "git+fuzzed.git", code=2).said
        assert "revert the commit" in said

    @some(3)
    @given(st.sampled_from(changes).flatmap(altered))
    def survives_any(change):
        push_log_file(start, change)
        survives("history alert --dry-run --db git+fuzzed.git", "fuzzed.git")

    survives_any()
