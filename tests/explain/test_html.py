"""`--html`, used in Chromium as a person would. Any console message or request fails a test."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import made
from conftest import need
from made import eager, matmul, op, signpost, tensor
from made_plan import MadePlan
from tenspeed.explain.views import html

LAYER = [op(f"Step{n}", 1000 * n) for n in range(1, 9)]
# The IDs are 3 for the embedding, 4 to 27 for three layers, and 30 for the slow matmul.
MODEL = eager(
    *(signpost("body_start"), op("Embeddings", 20_000), *LAYER * 3, signpost("body_end")),
    *(signpost("head_start"), matmul(1024, 1024, 1024, 5_000_000, CORE_COUNT=2)),
    *(op("Mystery", 500, inputs=[], outputs=[]), signpost("head_end")),
)
TWO_CHIPS = eager(op("Relu", {0: 5000, 1: 7000}), op("Gelu", {0: 2000, 1: 3000}))


@pytest.fixture(scope="module")
def browser():
    program = need(Path(shutil.which("chromium") or "/no/chromium"), "no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(cli, browser):
    page, trouble = browser.new_page(), []
    page.set_default_timeout(10_000)
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    page.on("request", lambda r: r.url.endswith("/page.html") or trouble.append(r.url))

    def run(trace, *flags, name="trace.csv", at="", **options):
        if isinstance(trace, list):
            trace = made.write(name, trace, **options)
        cli("report", trace, "--html", "page.html", *flags)
        page.goto("about:blank")
        page.goto(Path("page.html").resolve().as_uri() + at)
        page.wait_for_selector("body[aria-busy=false]")
        return page

    yield run
    page.close()
    assert not trouble


def column(page, number):
    return page.locator(f"#ops td:nth-child({number})").all_inner_texts()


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
    assert column(page, 1) == ["30"]


def test_an_address_opens_its_op(visit):
    expect(visit(MODEL, at="#op-3").locator("#op-title")).to_contain_text("Embeddings")


def test_a_host_op_is_listed_with_its_own_time(visit):
    page = visit(eager(op("Relu"), made.host("torch.topk", 9_000_000), op("Gelu")))
    page.click("#findings a[href='#op-3']")
    expect(page.locator("dialog")).to_contain_text("9.00 ms on the host")


def test_the_table_sorts_with_unknowns_last(visit):
    page = visit(MODEL)
    assert column(page, 2)[:3] == ["Matmul", "Step8", "Step7"]
    page.click("th >> text=Kernels")
    assert column(page, 2)[:2] == ["Mystery", "Step1"]
    expect(page.locator("th[aria-sort=ascending]")).to_have_text("Kernels")
    for _ in range(2):
        page.click("th >> text=Efficiency")
        assert (column(page, 2)[-1], column(page, 8)[-1]) == ("Mystery", "\N{EN DASH}")


def test_the_table_searches_names_regions_and_ids(visit):
    page = visit(MODEL)
    page.fill("#search", "STEP2")
    assert column(page, 4) == ["3"]
    page.fill("#search", "13")
    assert column(page, 4) == ["1"]  # a group holds only the calls that match
    page.fill("#search", "step2")
    page.uncheck("#grouped")
    assert column(page, 1) == ["5", "13", "21"]
    for text, ids in (("head", ["30", "31"]), ("13", ["13"]), ("head step", [])):
        page.fill("#search", text)
        assert column(page, 1) == ids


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
        ("canvas", ["ArrowRight", "ArrowRight", "+"], "ID 4"),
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


def test_it_follows_the_systems_theme_until_told_otherwise(visit):
    page = visit(MODEL)
    for scheme, colour in (("light", "rgb(245, 246, 248)"), ("dark", "rgb(17, 20, 24)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)
    page.click("#theme")
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")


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
    assert (column(page, 1), column(page, 5)) == (["2"], ["5.00 µs"])
    expect(page.locator("#totals")).to_contain_text("10.0 µs")
    page = visit(TWO_CHIPS, "--filter", "nothing")
    expect(page.locator(".warning")).to_contain_text("No op in scope matches")


def test_a_thinned_page_says_so_and_its_links_still_work(visit, monkeypatch):
    monkeypatch.setattr(html, "MOST_OPS", 5)
    monkeypatch.setattr(html, "MOST_DISTINCT", 2)
    page = visit(MODEL)
    expect(page.locator("header")).to_contain_text("the first 5 of 27 ops")
    expect(page.locator("header")).to_contain_text("the costliest 2 of 11")
    page.click("#finding-1 .links a")
    expect(page.locator("#op-title")).to_contain_text("ID 30")


def test_a_page_that_would_be_too_large_is_thinned_until_it_fits(visit, monkeypatch):
    monkeypatch.setattr(html, "MOST_BYTES", 4000)
    page = visit(eager(*(op("Relu", inputs=[tensor(32, 32 * n)]) for n in range(1, 300))))
    assert len(page.locator("#data").text_content()) <= 4000 * 4 / 3 + 4
    expect(page.locator("header")).to_contain_text("Thinned")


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
    assert sorted(column(page, 8)) == ["layers.py:8", "model.py:7"]
    assert all(time.startswith("~") for time in column(page, 5))
    expect(page.locator("#memory")).to_contain_text("L1: 41.0 kB")  # 16 tiles, and 8,192 bytes
    expect(page.locator("#sources")).to_contain_text(hostile)
    page.click("#theme")
    page.click("#ops a[href='#op-3']")
    for text in ("net/layers.py:8 in project", hostile, "model.py:20", "ID 2 Unary", "41.0 kB"):
        expect(page.locator("dialog")).to_contain_text(text)
