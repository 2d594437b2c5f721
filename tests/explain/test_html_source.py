"""What a page holds of the user's files."""

import base64
import gzip
import json
import os
import re
from pathlib import Path

import pytest

from made_plan import MadePlan

CALL = "y = ttnn.relu(x)"
LINES = [f"# line {n}" for n in range(1, 41)]
LINES[19] = f"    {CALL}"


@pytest.fixture
def page_of(cli):
    """All that a plan's page holds as text, and its files."""

    def run(plan, *flags):
        cli("report", plan.save(Path("plan.jsonl")), "--all", "--html", "page.html", *flags)
        page = Path("page.html").read_text()
        data = gzip.decompress(base64.b64decode(re.search(r'octet-stream">([^<]*)', page)[1]))
        return page + data.decode(), json.loads(data)["files"]

    return run


def calling(*frames):
    plan = MadePlan()
    plan.unary(plan.write(32, 32, at=list(frames)), at=list(frames))
    return plan


def write(name, lines=LINES):
    Path(name).write_text("\n".join(lines))
    return str(Path(name).resolve())


def texts(file):
    return {line["number"]: line["text"] for line in file["lines"]}


def test_only_the_lines_around_a_call_are_embedded(page_of):
    _, [file] = page_of(calling((write("net.py"), 20, "f", CALL)))
    assert texts(file) == {n: LINES[n - 1] for n in range(18, 23)}
    assert not file["note"]


@pytest.mark.parametrize(("closes_at", "last"), [(24, 26), (39, 31)])
def test_a_call_of_several_lines_is_shown_whole_up_to_ten(page_of, closes_at, last):
    lines = [*LINES[:19], "ttnn.relu(", *LINES[20 : closes_at - 1], ")", *LINES[closes_at:]]
    _, [file] = page_of(calling((write("net.py", lines), 20, "f", "ttnn.relu(")))
    assert list(texts(file)) == list(range(18, last + 1))


def linked():
    Path("net.py").symlink_to(write("secret.txt"))


@pytest.mark.parametrize(
    ("name", "make", "why"),
    [
        ("net.py", lambda: write("net.py", ["", *LINES]), "has changed"),
        ("net.py", lambda: write("net.py", LINES[:5]), "has changed"),
        ("net.py", lambda: None, "no such Python file"),
        ("net.txt", lambda: write("net.txt"), "no such Python file"),
        ("net.py", linked, "no such Python file"),
        ("net.py", lambda: os.mkfifo("net.py"), "no such Python file"),
        ("net.py", lambda: Path("net.py").write_bytes(b"\xff\xfe\0"), "no such Python file"),
        ("net\0.py", lambda: None, "no such Python file"),
    ],
)
def test_any_other_file_shows_its_recorded_line_alone(page_of, name, make, why):
    make()
    everything, [file] = page_of(calling((f"{Path.cwd()}/{name}", 20, "f", CALL)))
    assert texts(file) == {20: CALL}
    assert why in file["note"]
    assert "# line" not in everything


@pytest.mark.parametrize("text", ["", ")"])
def test_a_line_that_any_file_has_shows_none_around_it(page_of, text):
    everything, _ = page_of(calling((write("net.py", [*LINES[:19], text, *LINES]), 20, "f", text)))
    assert "# line" not in everything


def test_recursion_counts_an_op_once(page_of):
    _, [file] = page_of(calling(("net.py", 5), ("net.py", 9), ("net.py", 9)))
    own, caller = file["lines"]
    assert (caller["ops"], caller["own_ops"], caller["ns"]) == (1, 0, own["own_ns"])


def test_no_source_leaves_out_lines_names_of_functions_and_messages(page_of, cli):
    plan = calling((write("net.py"), 20, "secret_function", CALL))
    plan.fail("error", "assert secret_value > 1")
    private = (CALL, "# line", "secret_function", "secret_value")
    everything, _ = page_of(plan)
    assert all(text in everything for text in private)
    everything, [file] = page_of(plan, "--no-source")
    assert not any(text in everything for text in private)
    assert (file["name"], file["lines"][0]["number"]) == ("net.py", 20)
    assert "with --html" in cli("report", "plan.jsonl", "--no-source", "--json", code=2).said
