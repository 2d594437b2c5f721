"""`--html`, used in Chromium and Firefox as a person would.

Any console message or request fails a test.
"""

import functools
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import made
from conftest import need
from made import eager, matmul, op, signpost, tensor
from made_plan import MadePlan
from tenspeed.explain.views.html import data as limits

LAYER = [op(f"Step{n}", 1000 * n) for n in range(1, 9)]
# The IDs are 3 for the embedding, 4 to 27 for three layers, and 30 for the slow matmul.
MODEL = eager(
    *(signpost("body_start"), op("Embeddings", 20_000), *LAYER * 3, signpost("body_end")),
    *(signpost("head_start"), matmul(1024, 1024, 1024, 5_000_000, CORE_COUNT=2)),
    *(op("Mystery", 500, inputs=[], outputs=[]), signpost("head_end")),
)
TWO_CHIPS = eager(op("Relu", {0: 5000, 1: 7000}), op("Gelu", {0: 2000, 1: 3000}))


DESK, PHONE = 1280, 390
# Every test runs on the first two screens. With `on_phones`, it runs on all three.
SCREENS = [("chromium", DESK), ("firefox", DESK), ("chromium", PHONE)]
on_phones = pytest.mark.parametrize("screen", SCREENS, indirect=True, ids=lambda s: f"{s[0]}{s[1]}")


def launch(playwright, name):
    if name == "chromium":
        program = need(Path(shutil.which("chromium") or "/no/chromium"), "no chromium on PATH")
        return playwright.chromium.launch(executable_path=program)
    program = need(Path(shutil.which("firefox-esr") or "/no/firefox"), "no firefox-esr on PATH")
    if tuple(map(int, version("playwright").split(".")[:2])) >= (1, 65):
        made.lacks("this playwright cannot drive Debian's Firefox: install requirements.txt")
    # This channel drives a stock Firefox, by WebDriver BiDi.
    return playwright.firefox.launch(channel="moz-firefox", executable_path=program)


@pytest.fixture(scope="module")
def tabs():
    """A browser's one tab, and the list of what went wrong in it."""
    with sync_playwright() as playwright:

        @functools.cache
        def tab(name):
            page, trouble = launch(playwright, name).new_page(), []
            page.set_default_timeout(20_000)
            for event in ("console", "pageerror", "dialog"):
                page.on(event, lambda what: trouble.append(what))
            # The icon is `data:,`, which Firefox reports as a request.
            page.on(
                "request", lambda r: r.url.startswith("data:") or is_ours(r) or trouble.append(r)
            )
            return page, trouble

        yield tab


def is_ours(request):
    return request.url.partition("#")[0].endswith("/page.html")


@pytest.fixture
def screen(request):
    return request.param


def pytest_generate_tests(metafunc):
    marks = metafunc.definition.iter_markers("parametrize")
    if "screen" in metafunc.fixturenames and all(mark.args[0] != "screen" for mark in marks):
        metafunc.parametrize("screen", SCREENS[:2], indirect=True, ids=lambda s: s[0])


@pytest.fixture
def visit(cli, tabs, screen):
    page, trouble = tabs(screen[0])
    page.set_viewport_size({"width": screen[1], "height": 800})
    trouble.clear()

    def run(trace, *flags, name="trace.csv", at="", **options):
        if isinstance(trace, list):
            trace = made.write(name, trace, **options)
        cli("report", trace, "--html", "page.html", *flags)
        return load(page, at)

    yield run
    assert not trouble


def load(page, at=""):
    if page.url.startswith(Path.cwd().as_uri()):
        page.goto("about:blank")  # or a new hash would load nothing
    page.goto(Path("page.html").resolve().as_uri() + at)
    page.wait_for_selector("body[aria-busy=false]")
    return page


def column(page, title):
    number = page.locator("#ops th").all_inner_texts().index(title) + 1
    return page.locator(f"#ops td:nth-child({number})").all_inner_texts()


def cells(page, rows):
    texts = "rows => rows.map(row => [...row.children].map(cell => cell.textContent))"
    return page.locator(rows).evaluate_all(texts)


def point_at(page, selector, x, y, *, click=False):
    """`x` is a share of its width, and `y` is in pixels."""
    target = page.locator(selector)
    position = {"x": x * target.bounding_box()["width"], "y": y}
    (target.click if click else target.hover)(position=position)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def tab_to(page, selector):
    for _ in range(100):
        press(page, "Tab")
        if page.locator(f"{selector}:focus").count():
            return
    pytest.fail(f"Tab never reaches {selector}")


def test_it_leads_with_the_scope_the_time_and_the_floor(visit):
    page = visit(eager(matmul(1024, 1024, 1024, 100_000), op("Relu", 20_000, gap=30_000)))
    expect(page.locator("#scope")).to_contain_text("Scope: everything")
    # The floor is 3 x 2 MiB and 2 x 64 KiB, at 288 GB/s.
    assert page.locator("#totals strong").all_inner_texts()[:3] == [
        "150.0 µs",
        "120.0 µs",
        "22.3 µs",
    ]


def test_a_finding_links_to_its_op_and_back(visit):
    page = visit(MODEL)
    page.click("#finding-1 .links a")
    expect(page.locator("#op-title")).to_contain_text("ID 30: MatmulDeviceOperation")
    for text in ("5.00 ms", "2 of 64", "DRAM_INTERLEAVED", "288 GB/s", "head"):
        expect(page.locator("dialog")).to_contain_text(text)
    assert page.url.endswith("#op-30")
    page.click("dialog a[href='#finding-1']")
    expect(page.locator("#finding-1 summary")).to_be_focused()
    page.click("#finding-1 >> text=List 1 op")
    assert column(page, "ID") == ["30"]


def test_an_address_opens_its_op(visit):
    page = visit(MODEL, at="#op-3")
    expect(page.locator("#op-title")).to_contain_text("Embeddings")
    expect(page.locator("dialog >> text=Previous")).to_be_disabled()


def test_a_host_op_is_listed_with_its_own_time(visit):
    page = visit(eager(op("Relu"), made.host("torch.topk", 9_000_000), op("Gelu")))
    page.click("#findings a[href='#op-3']")
    expect(page.locator("dialog")).to_contain_text("9.00 ms on the host")


def test_the_table_sorts_with_unknowns_last(visit):
    page = visit(MODEL)
    assert column(page, "Op")[:3] == ["Matmul", "Step8", "Step7"]
    page.click("th >> text=Kernels")
    assert column(page, "Op")[:2] == ["Mystery", "Step1"]
    expect(page.locator("th[aria-sort=ascending]")).to_have_text("Kernels")
    for _ in range(2):
        page.click("th >> text=Efficiency")
        assert (column(page, "Op")[-1], column(page, "Efficiency")[-1]) == (
            "Mystery",
            "\N{EN DASH}",
        )


def test_the_table_searches_names_regions_and_ids(visit):
    page = visit(MODEL)
    page.fill("#search", "STEP2")
    assert column(page, "Calls") == ["3"]
    page.fill("#search", "13")
    assert column(page, "Calls") == ["1"]  # a group holds only the calls that match
    page.fill("#search", "step2")
    page.uncheck("#grouped")
    assert column(page, "ID") == ["5", "13", "21"]
    for text, ids in (("head", ["30", "31"]), ("13", ["13"]), ("head step", [])):
        page.fill("#search", text)
        assert column(page, "ID") == ids


def test_a_long_table_comes_a_page_at_a_time(visit):
    page = visit(eager(*(op(f"Op{n}") for n in range(60))))
    assert page.locator("#ops tbody a").count() == 50
    page.click("#ops >> text=Show more (10 left)")
    assert page.locator("#ops tbody a").count() == 60


def test_the_drill_down_goes_from_region_to_layer_to_op(visit):
    page = visit(MODEL)
    page.click("#tree summary:has-text('body')")
    page.click("#tree summary:has-text('3 layers of 8 ops')")
    layer = page.locator("#tree summary:has-text('Layer 2')")
    expect(layer.locator("> span").nth(2)).to_have_text("36.0 µs")
    layer.click()
    page.click("#tree >> text=ID 19 Step8")
    expect(page.locator("dialog")).to_contain_text("body / 3 layers of 8 ops / Layer 2")


def test_the_drill_down_starts_at_passes(visit):
    run = made.Run()
    captured = run.capture(op("Relu"), op("Gelu"))
    page = visit(run.replay(captured).replay(captured).rows, "--all")
    assert page.locator("#tree b").all_inner_texts() == ["Pass 1 (replay)", "Pass 2 (replay)"]


def test_the_keyboard_reaches_an_op_from_every_view(visit):
    page = visit(MODEL)
    for selector, keys, title in (
        ("#findings a", [], "ID 30"),
        ("canvas", ["ArrowLeft", "+"], "ID 27"),
        ("#tree a[href='#op-30']", [], "ID 30"),
        ("#roof a", [], "ID 30"),
        ("#floors a", ["ArrowRight"], "Step8"),
        ("#search", [*"embed"], None),
        ("#ops tbody a", [], "ID 3:"),
    ):
        if selector.startswith("#tree"):
            tab_to(page, "#tree summary:has-text('head')")
            press(page, "Enter")
            page.wait_for_selector(selector)
        tab_to(page, selector)
        press(page, *keys)
        if title:
            press(page, "Enter")
            expect(page.locator("dialog[open] h2")).to_contain_text(title)
            press(page, "Escape")
            expect(page.locator(f"{selector}:focus")).to_have_count(1)


def test_the_timeline_has_each_chips_own_times(visit):
    page = visit(TWO_CHIPS)
    page.focus("canvas")
    press(page, "ArrowRight")
    expect(page.locator("#readout")).to_have_text("Chip 0 · ID 3 · Relu 32x1024 · 5.00 µs")
    press(page, "ArrowDown", "ArrowRight")
    expect(page.locator("#readout")).to_have_text("Chip 1 · ID 5 · Gelu 32x1024 · 3.00 µs")


def test_dragging_zooms_the_timeline_and_a_click_opens_the_op(visit):
    page = visit(TWO_CHIPS)
    canvas = page.locator("canvas")
    width = canvas.bounding_box()["width"]
    left, start, stop = ({"x": share * width, "y": 90} for share in (0.1, 0.8, 0.95))
    canvas.hover(position=left)
    expect(page.locator("#readout")).to_contain_text("Relu")
    canvas.drag_to(canvas, source_position=start, target_position=stop)
    canvas.click(position=left)
    expect(page.locator("#op-title")).to_contain_text("Gelu")


def test_the_roofline_puts_a_faster_op_higher_and_a_denser_one_further_right(visit):
    page = visit(eager(matmul(32, 1024, 1024, 90_000), matmul(2048, 2048, 2048, 200_000)))
    thin, dense = (page.locator(f"#roof a[href='#op-{n}']").bounding_box() for n in (2, 3))
    assert dense["x"] > thin["x"] and dense["y"] < thin["y"]
    expect(page.locator("#roof")).to_contain_text("HiFi2 131")  # 64 cores x 2,048 FLOP at 1 GHz


def test_the_theme_is_the_systems_until_told_otherwise_and_is_then_remembered(visit, screen):
    light, dark = "rgb(245, 246, 248)", "rgb(17, 20, 24)"
    page = visit(MODEL)
    if screen[0] == "chromium":  # Firefox cannot be told the system's theme
        page.emulate_media(color_scheme="dark")
        expect(page.locator("body")).to_have_css("background-color", dark)
        page.emulate_media(color_scheme="light")
    expect(page.locator("body")).to_have_css("background-color", light)
    page.click("#theme")
    expect(page.locator("body")).to_have_css("background-color", dark)
    expect(load(page).locator("body")).to_have_css("background-color", dark)
    page.evaluate("localStorage.clear()")


def test_names_from_the_file_stay_text(visit):
    evil = "</script><img src=x onerror=alert(1)><!--{{7*7}}"
    slow = matmul(1024, 1024, 1024, 5_000_000, attributes={evil: evil}, LOC=evil)
    rows = eager(signpost(evil), slow | {"OP CODE": f"{evil} Matmul"}, op("__proto__"))
    page = visit(rows, "--filter", "*", name="<img src=x onerror=alert(1)>.csv")
    expect(page.locator("h1")).to_have_text("<img src=x onerror=alert(1)>.csv")
    page.click("#tree a[href='#op-3']")
    for part in ("#findings", "#tree", "#roof", "#ops", "#op-title", "dialog dl >> nth=-1"):
        expect(page.locator(part)).to_contain_text(evil)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_what_is_unknown_says_so(visit):
    rows = eager(op("Relu", inputs=[], outputs=[]), op("Gelu", inputs=[], outputs=[]))
    page = visit(rows, drop=(made.START, made.END, made.GAP), at="#op-3")
    assert page.locator("#totals strong").all_inner_texts()[:3] == ["unknown", "20.0 µs", "unknown"]
    expect(page.locator(".warning").first).to_contain_text("Elapsed time is unknown")
    expect(page.locator("#keys")).to_contain_text("The gaps are unknown")
    expect(page.locator("#floors")).to_contain_text("No op here has a known floor")
    expect(page.locator("dialog dd").nth(2)).to_contain_text("unknown: ")


def test_filters_narrow_the_views_and_not_the_totals(visit):
    page = visit(TWO_CHIPS, "--filter", "chip=0", "--filter", "relu")
    assert (column(page, "ID"), column(page, "Kernels")) == (["2"], ["5.00 µs"])
    expect(page.locator("#totals")).to_contain_text("10.0 µs")
    page = visit(TWO_CHIPS, "--filter", "nothing")
    expect(page.locator(".warning")).to_contain_text("No op in scope matches")


def test_a_thinned_page_says_so_and_its_links_still_work(visit, monkeypatch):
    monkeypatch.setattr(limits, "MOST_OPS", 5)
    monkeypatch.setattr(limits, "MOST_DISTINCT", 2)
    page = visit(MODEL)
    expect(page.locator("header")).to_contain_text("the first 5 of 27 ops")
    expect(page.locator("header")).to_contain_text("the costliest 2 of 11")
    page.click("#finding-1 .links a")
    expect(page.locator("#op-title")).to_contain_text("ID 30")


def test_a_page_that_would_be_too_large_is_thinned_until_it_fits(visit, monkeypatch):
    monkeypatch.setattr(limits, "MOST_BYTES", 4000)
    page = visit(eager(*(op("Relu", inputs=[tensor(32, 32 * n)]) for n in range(1, 300))))
    assert len(page.locator("#data").text_content()) <= 4000 * 4 / 3 + 4
    expect(page.locator("header")).to_contain_text("Thinned")


@pytest.mark.parametrize("screen", SCREENS[:1], indirect=True, ids=["chromium"])
@pytest.mark.parametrize(
    "name", ["clip_encoder_wormhole", "deepseek_layer_8chips", "oft_signposts_2025", "forge_mlp"]
)
def test_real_traces_open(visit, data, name):
    page = visit(data / "traces" / f"{name}.csv", "--all")
    page.click("#ops tbody a")
    expect(page.locator("dialog")).to_contain_text("Floor")


def test_the_plain_report_loads_neither_output(tmp_path):
    trace = made.write(tmp_path / "t.csv", MODEL)
    command = [sys.executable, "-X", "importtime", "-m", "tenspeed", "report", trace]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "tenspeed.explain.views.report" in loaded
    assert not any(name in loaded for name in ("jinja2", "render.html", "render.perfetto"))


def test_a_plan_says_so_and_shows_lines_and_peaks_as_text(visit):
    plan, hostile = MadePlan(), "<img src=x onerror=alert(1)>"
    x = plan.unary(plan.write(1024, 1024), at=7)
    plan.matmul(x, x, memory="L1", at=[("net/layers.py", 8, "project", hostile), 20])
    page = visit(plan.save(Path("plan.jsonl")))
    expect(page.locator("nav")).to_contain_text("nothing here was measured")
    expect(page.locator("#error")).to_contain_text("rough estimates")
    assert not page.locator("#timeline, #roofline").count()
    titles = page.locator("#ops th").all_inner_texts()
    assert titles == ["ID", "Op", "Shape", "Calls", "Estimate", "Cores", "L1", "Source"]
    assert sorted(column(page, "Source")) == ["layers.py:8", "model.py:7"]
    assert all(time.startswith("~") for time in column(page, "Estimate"))
    expect(page.locator("#memory")).to_contain_text("L1: 41.0 kB")  # 16 tiles, and 8,192 bytes
    expect(page.locator("#listing")).to_contain_text(hostile)
    assert not page.locator("img").count()
    page.click("#ops a[href='#op-3']")
    expect(page.locator("dialog")).to_contain_text("nothing here was measured")
    for text in ("net/layers.py:8 in project", hostile, "model.py:20", "ID 2 Unary", "41.0 kB"):
        expect(page.locator("dialog")).to_contain_text(text)


def drifting():
    """Four layers. Chip 1 takes twice as long as chip 0, which never waits for it."""
    names = [*[f"Step{n}" for n in range(1, 9)] * 4, "Head"]
    rows = eager(*(op(name, {0: 10_000, 1: 20_000}) for name in ["Embeddings", *names]))
    for n, row in enumerate(row for row in rows if row["DEVICE ID"] == 0):
        row |= {made.START: 11_000 * (n + 1), made.END: 11_000 * (n + 1) + 10_000, made.GAP: 1000}
    return rows


def readouts_along(page, y):
    """Of the ops under the left and the middle of a lane."""
    found = []
    for x in (0.25, 0.5):
        point_at(page, "canvas", x, y)
        found.append(page.inner_text("#readout").split(" · "))
    return found


@on_phones
def test_a_strip_chooses_its_ops_on_every_chip_however_they_drift(visit):
    page = visit(drifting(), "--all")
    width = page.locator("canvas").bounding_box()["width"]
    # Chip 0 ends at 373 of 713 µs, and its third layer lies around 230 µs. Chip 1 is in its second.
    point_at(page, "canvas", (56 + (width - 56) * 230 / 713) / width, 45, click=True)
    expect(page.locator("#chosen")).to_contain_text("Layer 3")
    for chip, y in enumerate((80, 124)):
        assert {(one[0], one[-1]) for one in readouts_along(page, y)} == {
            (f"Chip {chip}", "Layer 3")
        }
    press(page, "ArrowRight")
    expect(page.locator("#readout")).to_have_text(
        "Chip 0 · ID 37 · Step1 32x1024 · 10.0 µs · Layer 3"
    )
    assert sorted(map(int, column(page, "ID"))) == list(range(37, 52, 2))


@on_phones
def test_a_strip_of_the_real_decoder_chooses_that_layer(visit, data):
    page = visit(data / "traces/decoder/base1.csv.gz", "--all")
    point_at(page, "canvas", 0.68, 63, click=True)
    layer = page.inner_text("#chosen b").rpartition(" / ")[2]
    assert page.inner_text("#chosen b").startswith("Pass 2") and layer.startswith("Layer")
    for y in (90, 160, 186, 256):  # chips 0, 3, 4 and 7
        point_at(page, "canvas", 0.55, y)
        expect(page.locator("#readout")).to_contain_text(re.compile(f"RingJointSDPA.*{layer}$"))
    press(page, "ArrowRight")
    expect(page.locator("#readout")).to_contain_text(re.compile(f"^Chip 0 .*{layer}$"))


def test_the_keyboard_chooses_strips(visit):
    page = visit(MODEL)
    page.focus("canvas")
    press(page, "ArrowRight", "ArrowRight", "s")
    expect(page.locator("#chosen b")).to_have_text("body / 3 layers of 8 ops / Layer 1")
    press(page, "s", "s")
    expect(page.locator("#chosen b")).to_have_text("body")
    page.click("#tree summary:has-text('head') a")
    assert column(page, "ID") == ["30", "31"]
    page.click("#clear")
    expect(page.locator("#chosen")).to_be_hidden()
    expect(page.locator("#matches")).to_contain_text("27 of 27")


@on_phones
def test_nothing_is_wider_than_the_screen(visit, screen):
    long = "a_very_long_name_" * 9
    plan = MadePlan()
    plan.unary(plan.write(1024, 1024), at=(f"{long}/{long}.py", 3, long, long))
    slow = matmul(1024, 1024, 1024, {0: 5_000_000, 1: 10}, attributes={long: long})
    for trace in (eager(signpost(long), slow), plan.save(Path("plan.jsonl"))):
        page = visit(trace)
        page.click("#ops tbody a")
        for part in ("html", "dialog"):
            widths = page.locator(part).evaluate("e => [e.scrollWidth, e.clientWidth]")
            assert widths[0] <= widths[1] <= screen[1]
        expect(page.locator("dialog >> text=Close")).to_be_in_viewport(ratio=1)
        page.click("dialog >> text=Close")
        expect(page.locator("#ops th[aria-sort]")).to_be_in_viewport(ratio=0.9)


@on_phones
def test_back_returns_to_what_was_chosen_before(visit):
    page = visit(MODEL)
    page.click("#ops a[href='#op-3']")
    press(page, "Escape")
    page.click("#ops a[href='#op-30']")
    page.click("dialog >> text=Next")
    for title in ("ID 30:", "ID 3:"):
        page.evaluate("history.back()")
        expect(page.locator("dialog[open] h2")).to_contain_text(title)
    page.evaluate("history.back()")
    expect(page.locator("dialog")).to_be_hidden()
    assert page.url.endswith("/page.html")


def matches(page, text):
    page.fill("#search", text)
    return int(page.inner_text("#matches").split()[0])


@on_phones
def test_a_search_finds_a_phrase_a_repeat_and_a_layer(visit):
    block = (signpost("OFT block start"), op("Relu"), op("Gelu"), signpost("OFT block end"))
    inner = *block * 12, signpost("BasicBlock"), *LAYER * 2
    page = visit(eager(signpost("OftNet start"), *inner, signpost("OftNet end")), "--all")
    texts = ("oft  block", "#1", "gelu OFT block", "block #12", "Layer 2", "basic oft")
    assert [matches(page, text) for text in texts] == [24, 2, 12, 2, 8, 16]


@on_phones
def test_a_search_of_the_real_oft_finds_its_blocks(visit, data):
    page = visit(data / "traces/oft_signposts_2025.csv", "--all")
    assert matches(page, "OFT block") == 131
    repeats = [matches(page, f"OFT block #{n}") for n in (1, 2, 3)]
    assert sum(repeats) == 131
    assert matches(page, "#1") == repeats[0] + matches(page, "TTBasicBlock forward #1")


# The longer the kernel, the shorter the wait before it. The IDs are 2 to 13.
WAITING = eager(*(op(f"Op{n}", 20_000 - 1000 * n, gap=10_000 * (n + 1)) for n in range(12)))


@on_phones
def test_a_finding_of_gaps_leads_to_the_longest_waits(visit):
    page = visit(WAITING)
    card = page.locator("#findings details:has-text('waits for the host')")
    expect(card.locator(".links")).to_contain_text(re.compile(r"Longest waits\s+13\s+12\s+11"))
    card.locator("text=List 11 ops").click()
    assert column(page, "Gaps")[:2] == ["120.0 µs", "110.0 µs"]
    page.click("#clear")
    assert column(page, "ID")[0] == "2"


@on_phones
def test_show_on_the_timeline_moves_to_the_op(visit):
    many = [op(f"Op{n}", 100_000) for n in range(99)]
    page = visit(eager(*many, matmul(1024, 1024, 1024, 900_000, CORE_COUNT=2), *many[:20]), "--all")

    def middle():
        expect(page.locator("canvas")).to_be_in_viewport(ratio=1)
        page.evaluate("document.querySelector('#readout').textContent = ''")
        width = page.locator("canvas").bounding_box()["width"]
        point_at(page, "canvas", 0.5 + 28 / width, 50)
        return page.inner_text("#readout")

    page.click("#findings details:has-text('Matmul') >> text=Show on the timeline")
    assert "ID 101 · Matmul" in middle()
    page.click("#clear")
    page.fill("#search", "Op20")
    page.click("#ops tbody a")
    page.click("dialog >> text=Show on the timeline")
    assert "ID 22 · Op20" in middle()


@on_phones
def test_any_chips_id_opens_its_op_which_says_whose_time_it_has(visit):
    rows = eager(op("Relu", {0: 5000, 1: 7000}), op("AllGatherAsync", {0: 2000, 1: 4000}))
    page = visit(rows, at="#op-2")
    for text in ("ID 3: Relu", "ID 2 is this op's row on another", "7.00 µs, the slowest of 2"):
        expect(page.locator("dialog")).to_contain_text(text)
    page.click("dialog >> text=Next")
    expect(page.locator("dialog")).to_contain_text("3.00 µs, the mean of 2 chips")
    page.evaluate("location.hash = 'op-99'")
    expect(page.locator("#chosen")).to_contain_text("ID 99 is not on this page")
    page = visit(rows, "--filter", "chip=0", at="#op-3")
    expect(page.locator("dialog")).to_contain_text("5.00 µs, this chip's own")


@on_phones
def test_no_filter_changes_a_figure_at_the_top(visit):
    page = visit(WAITING)
    whole = page.locator("#totals .card").all_inner_texts()
    page.fill("#search", "op0")
    expect(page.locator("#matches")).to_have_text("1 of 12 ops, 1 distinct, 20.0 µs (11.5%)")
    assert page.locator("#totals .card").all_inner_texts() == whole
    page = visit(WAITING, "--filter", "op2")
    assert page.locator("#totals .card").all_inner_texts() == whole[:3]
    expect(page.locator("#narrowed")).to_contain_text("The filter leaves")
    expect(page.locator("#tree")).to_contain_text("10.3%")  # 18 of all 174 µs


def test_host_ops_are_grouped_and_warnings_show_commands_as_code(visit):
    hosts = [made.host("torch.topk", ns) for ns in (9_000_000, 1_000_000)]
    uneven = op("Relu", {0: 500_000, 1: 9_000_000})
    page = visit(eager(uneven, hosts[0], op("Gelu", {0: 10, 1: 10}), hosts[1], uneven), "--all")
    expect(page.locator(".warning code").first).to_contain_text("tenspeed op TRACE")
    assert "`" not in page.inner_text("main")
    page.fill("#search", "topk")
    assert (column(page, "Calls"), column(page, "Kernels")) == (["2"], ["10.0 ms on the host"])


NET = """\
def project(x, w):
    # <b>one</b> place for every matmul
    return ttnn.linear(x, w)


def forward(x):
    w = upload()
    h = project(x, w)
    y = ttnn.relu(h)
    z = ttnn.gelu(y)
    return z
"""


@pytest.fixture
def net(cli):
    """A trace and its plan: a matmul of 5 ms, a relu of 3 and a gelu of 2, with IDs 2 to 4."""
    Path("net.py").write_text(NET)
    lines = NET.splitlines()

    def at(*numbers):
        return [(str(Path("net.py").resolve()), n, "f", lines[n - 1].strip()) for n in numbers]

    plan = MadePlan()
    x, w = plan.write(1024, 1024, at=at(7)), plan.write(1024, 1024, at=at(7))
    h = plan.matmul(x, w, at=at(3, 8), memory="L1")
    plan.free(x, w)
    y = plan.unary(h, at=at(9), memory="DRAM")
    plan.free(h)
    plan.unary(y, "gelu", at=at(10))
    square = {"inputs": [tensor(1024, 1024)], "outputs": [tensor(1024, 1024)]}
    rows = eager(
        matmul(1024, 1024, 1024, 5_000_000, CORE_COUNT=2),
        op("UnaryDeviceOperation", 3_000_000, attributes={"op_chain": "relu"}, **square),
        op("UnaryDeviceOperation", 2_000_000, attributes={"op_chain": "gelu"}, **square),
    )
    return made.write("trace.csv", rows), "--all", "--plan", plan.save(Path("plan.jsonl"))


@on_phones
def test_the_listing_has_each_lines_time_and_its_callers(visit, net):
    page = visit(*net)
    rows = {int(row[0]): row[1:] for row in cells(page, "#listing details > .row")}
    assert rows[2] == ["", "", "", "# <b>one</b> place for every matmul"]
    assert rows[3][:3] == ["5.00 ms", "50.0%", "1"]
    assert rows[8][:3] == ["↳ 5.00 ms", "50.0%", "1"]
    assert rows[9][:3] == ["3.00 ms", "30.0%", "1"]
    fix = page.locator("#listing .row:has-text('ttnn.linear') .fix").first
    number, _, change = fix.text_content().removeprefix("Fix ").partition(": ")
    assert change.startswith(page.locator(f"#finding-{number} .change").text_content())
    page.click("#listing .row:has-text('ttnn.linear') .mark")
    expect(page.locator("#findings summary:focus")).to_contain_text("net.py:3")
    page = visit(*net, "--no-source")
    assert cells(page, "#listing details > .row")[-1][:2] == ["10", "2.00 ms"]
    expect(page.locator("#sources")).to_contain_text("was left out")


@on_phones
def test_one_selection_links_source_table_timeline_memory_and_plots(visit, net):
    page = visit(*net)
    page.focus("#listing a[href='#line-0-7']")
    press(page, "ArrowDown", "Enter")  # the matmul's caller
    expect(page.locator("#chosen")).to_contain_text("net.py:81 op, 5.00 ms (50.0%)")
    assert column(page, "ID") == ["2"]
    assert [row[0] for row in cells(page, "#listing .chosen")] == ["3", "8"]
    assert page.locator("#floors a:not(.dim)").get_attribute("href") == "#op-2"
    page.click("#chosen >> text=Timeline")
    expect(page.locator("#readout")).to_contain_text("ID 2 · Matmul")
    # The address holds the choice, and the timeline leads back to the others.
    page = load(page, "#line-0-9")
    assert column(page, "ID") == ["3"]
    page.focus("canvas")
    press(page, "ArrowRight")
    assert [row[0] for row in cells(page, ":is(#listing, #ops) .current")] == ["9", "3"]
    assert page.locator("#floors .current").get_attribute("href") == "#op-3"
    expect(page.locator("[data-memory=DRAM] .at")).to_contain_text("ID 3")


@on_phones
def test_a_point_of_memory_lists_the_tensors_alive_and_their_lines(visit, net):
    page = visit(*net)
    square = "1024x1024 BFLOAT16"  # 1,024 tiles of 2,048 bytes, or 16 on each of 64 cores
    dram, l1 = (f"[data-memory={memory}] .alive > div" for memory in ("DRAM", "L1"))
    assert cells(page, dram) == [["4.2 MB", f"{square}, 2 of them", "net.py:7"]]
    point_at(page, "[data-memory=DRAM] .chart", 0.5, 60, click=True)
    assert cells(page, dram) == [["2.1 MB", square, "net.py:9"]]
    own = ["8.2 kB", "the op's own buffers"]
    assert cells(page, l1) == [["32.8 kB", square, "net.py:3"], [*own, "net.py:9"]]
    press(page, "ArrowRight")
    assert [row[2] for row in cells(page, dram)] == ["net.py:9", "net.py:10"]
    assert cells(page, l1) == [[*own, "net.py:10"]]
    page.click(f"{dram} >> text=net.py:9")
    expect(page.locator("#listing [aria-current]")).to_be_in_viewport()
    assert column(page, "ID") == ["3"]


def test_a_thinned_page_keeps_every_costly_line_and_the_sum_of_memory(visit, net, monkeypatch):
    monkeypatch.setattr(limits, "MOST_OPS", 1)
    monkeypatch.setattr(limits, "MOST_BUFFERS", 2)
    page = visit(*net)
    assert [row[1] for row in cells(page, "#costliest > div")] == ["5.00 ms", "3.00 ms", "2.00 ms"]
    assert cells(page, "[data-memory=DRAM] .alive > div")[-1][:2] == [
        "2.1 MB",
        "small tensors, not listed",
    ]
