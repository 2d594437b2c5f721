"""The dashboard, used in Chromium. A console message or a request elsewhere fails a test."""

import csv
import shutil
import threading
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from conftest import need
from tenspeed.history.detect.steps import Detection
from tenspeed.history.model import Event, History, Mark, Series, SeriesChange, Track
from tenspeed.history.site import site_files
from tenspeed.history.site.categories import categories

REPO = "https://example.invalid/metal"
NAN = float("nan")


def day(n):
    return datetime(2026, 1, 1, 3, tzinfo=timezone.utc) + timedelta(days=n)


def commit(n):
    return f"{n:08}" + "a" * 32


def track(label, values, failures=None, days=None):
    """Each value becomes two samples, 1% to either side. A name stands for a time in ns."""
    series = [Series(s, "kernel", "ns", False) if isinstance(s, str) else s for s in values]
    samples = np.array(list(values.values()), float)[:, :, None] * [0.99, 1.01, NAN]
    runs = range(samples.shape[1])
    times, commits = [day(n) for n in days or runs], [commit(n) for n in runs]
    return Track(label, "", "", label, times, commits, series, samples, failures or {})


def event(name, n, tests=("exp",), testbed="n150", **fields):
    where = (day(n), commit(n), commit(n - 1))
    changes = [
        SeriesChange(testbed, testbed, test, "kernel", "ns", *where, 2000.0, 3000.0, 50.0, 0.99)
        for test in tests
    ]
    return replace(Event(name, "step", testbed, *where, name, 1.0, True, False, changes), **fields)


def history(*tracks, events=(), warnings=()):
    fits = [
        Detection([], [], [], t.samples[:, :, 0] / 0.99, np.full(len(t.series), 0.02))
        for t in tracks
    ]
    return History("main", list(tracks), fits, list(events), list(warnings))


# Sixty nights, to 2026-03-01. `exp` steps on 02-20, and `cos` on the last.
MONTHS = history(
    track(
        "n150",
        {
            "exp": [2000] * 50 + [3000] * 10,
            "cos": [1000] * 59 + [1200],
            "tanh_bw": [9000] * 59 + [6000],
            "add_": [500] * 59 + [NAN],
        },
        {(3, 59): "timed out after 300 s"},
    ),
    track("p100a", {"exp": [1500] * 5}, days=range(55, 60)),
    events=[
        event("old and open", 5, ["cos"]),
        event("old and over", 6, ["cos"], open=False),
        event("over", 55, [*"abcde", "tanh_bw"], open=False, kind="odd", whole_testbed=True),
        event("exp slower", 50),
        event("same code", 58, testbed="p100a", previous_commit=commit(58)),
    ],
)


@pytest.fixture(scope="module")
def browser():
    program = need(Path(shutil.which("chromium") or "/no/chromium"), "no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def tab(browser):
    page = browser.new_page()
    page.set_default_timeout(10_000)
    page.trouble = []
    for name in ("console", "pageerror", "dialog"):
        page.on(name, lambda what: page.trouble.append(what))
    page.on("request", lambda r: "/dashboard/" in r.url or page.trouble.append(r.url))
    return page


@pytest.fixture
def visit(tab, tmp_path):
    folder = tmp_path / "dashboard"
    folder.mkdir()

    def run(source=MONTHS, at="", repo=REPO, width=1280, root=None):
        for name, content in site_files(source, repo).items():
            (folder / name).write_bytes(content)
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto("about:blank")
        tab.goto(f"{root or tmp_path.as_uri()}/dashboard/index.html{at}")
        return drawn(tab)

    tab.trouble.clear()
    yield run
    tab.evaluate("localStorage.clear()")
    assert not tab.trouble


def drawn(page):
    page.evaluate("new Promise(requestAnimationFrame)")  # after any hashchange
    page.wait_for_selector("body[aria-busy=false]")
    return page


def texts(page, selector):
    return [" ".join(text.split()) for text in drawn(page).locator(selector).all_inner_texts()]


def along(page, share):
    """The point of the window that is this far from a plot's first run to its last."""
    box = page.locator(".trend .samples").evaluate("e => e.getBoundingClientRect().toJSON()")
    return box["x"] + share * box["width"], box["y"] + box["height"] / 2


def turned(page, width):
    """Waits until the plot has been drawn again, to fill its card."""
    page.set_viewport_size({"width": width, "height": 600})
    fills = "s => Math.abs(s.viewBox.baseVal.width - s.previousSibling.clientWidth) < 1"
    for _ in range(50):
        if drawn(page).locator(".trend svg").evaluate(fills):
            return page
    pytest.fail("The plot kept its old width.")


def clashes(page):
    """A plot's labels and marks that are cut by its edge, or lie on another."""
    return page.locator(".trend svg").evaluate(
        """svg => {
          const frame = svg.getBoundingClientRect();
          const parts = [...svg.querySelectorAll(":scope > text, .mark")];
          const boxes = parts.map(part => part.getBoundingClientRect());
          const shared = (a, b, low, high) => Math.min(a[high], b[high]) - Math.max(a[low], b[low]);
          const both = (a, b) => [shared(a, b, "left", "right"), shared(a, b, "top", "bottom")];
          const cut = a => both(a, frame).some((n, axis) => n < [a.width, a.height][axis] - 1);
          const hit = a => boxes.some(b => a != b && both(a, b).every(n => n > 0.5));
          return parts.filter((_, n) => cut(boxes[n]) || hit(boxes[n])).map(p => p.textContent);
        }"""
    )


def dates(page):
    return [text[:10] for text in texts(page, "thead th")[1:]]


def exported(page, button="This view"):
    with page.expect_download() as download:
        page.click(f"#export >> text={button}")
    with Path(download.value.path()).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_the_page_is_last_and_the_same_history_gives_the_same_bytes():
    files = site_files(MONTHS, None)
    assert list(files)[2:] == ["index.html"]
    assert files == site_files(MONTHS, None)


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ("test_tanh_bw", ["Backward", "Trigonometric"]),
        ("ge_", ["In-place", "Comparison"]),
        ("logical_and", ["Logical and bitwise"]),
        ("log_sigmoid", ["Activation"]),
        ("log2", ["Exponential and power"]),
        ("var_hw", ["Reduction"]),
        ("two\nlines", ["Other"]),
    ],
)
def test_categories_come_from_the_name(test, expected):
    assert categories(test, "") == expected


def test_it_opens_on_recent_events_with_the_open_ones_first(visit):
    page = visit()
    assert texts(page, ".event h3") == ["exp slower", "same code", "over"]
    assert texts(page, ".event")[0] == (
        "exp slower n150 2026-02-20 · 00000049…00000050 event exp slower "
        "stepopen exp 2 µs → 3 µs 50% slower"
    )
    assert texts(page, ".event mark")[4:] == [
        "same commit: not the code's doing",
        "one night",
        "whole testbed",
    ]
    link = page.locator(".event p a").first
    expect(link).to_have_attribute("href", f"{REPO}/compare/{commit(49)}...{commit(50)}")
    page.click("text=See all 5 events")
    assert texts(page, ".event h3")[3:] == ["old and open", "old and over"]
    page.select_option("[name=show]", "open")
    assert texts(page, ".event h3") == ["exp slower", "same code", "old and open"]


def test_events_are_found_by_kind_or_by_any_of_their_tests(visit):
    page = visit(at="#kind=step")
    assert texts(page, ".event h3") == ["exp slower", "same code"]
    page.select_option("[name=kind]", "")
    page.fill("[name=q]", "TANH")
    assert texts(page, ".change a") == ["tanh_bw", "a", "b", "c"]
    page.click("text=All 6 changes")
    assert texts(page, ".change a") == ["tanh_bw", *"abcde"]


def test_missing_nights_and_unknown_commits_do_not_clear_the_code(visit):
    gap = event("gap", 59, [], kind="gap", previous_commit=commit(59))
    unknown = event("unknown", 59, commit="unknown", previous_commit="unknown")
    page = visit(replace(MONTHS, events=[gap, unknown]))
    assert texts(page, "mark") == ["gap", "open", "step", "open"]


def test_without_a_repository_commits_are_not_links(visit):
    page = visit(repo=None)
    assert texts(page, ".event p code")[0] == "00000049…00000050"
    assert not texts(page, ".event p a")


def test_the_table_has_the_newest_twenty_dates_and_a_row_for_each_track(visit):
    page = visit(at="#view=table")
    heads = texts(page, "thead th")[1:]
    assert (len(heads), heads[0]) == (20, "2026-02-10 00000040")
    assert heads[-1] == "2026-03-01 00000059 00000004"
    assert texts(page, "tbody th")[4:7] == ["exp", "n150", "p100a"]
    assert texts(page, ".series td:last-child") == [
        "failed timed out after 300 s",
        "1.2 µs 20% slower",
        "3 µs",
        "1.5 µs",
        "6 µs 33% faster",
    ]
    assert texts(page, "#moves")[0].endswith("cos (n150) 20% slower, tanh_bw (n150) 33% faster")
    page.click("text=Show all 60 dates")
    assert len(dates(page)) == 60
    page.uncheck("[name=track][value=n150]")
    assert (len(dates(page)), texts(page, "tbody th")) == (5, ["exp"])
    page.uncheck("[name=track][value=p100a]")
    expect(page.locator("#view")).to_contain_text("Nothing to show")


def test_a_date_shows_its_last_run_against_the_last_date_with_a_value(visit):
    runs = track("n150", {"exp": [100, 900, 200, NAN, 300]}, days=[0, 1, 1.5, 2, 3])
    assert texts(visit(history(runs), "#view=table"), "td") == [
        "100 ns",
        "200 ns 100% slower",
        "\N{EN DASH}",
        "300 ns 50% slower",
    ]


def test_cells_are_shaded_in_bands_and_throughput_is_faster_when_higher(visit):
    values = {f"op{n}": [1000, 1000 + n] for n in (19, 20, 49, 50, 100, 150, 200, 250, 900)}
    values[Series("rate", "kernel", "tokens/s", True)] = [100, 88]
    page = visit(history(track("n150", values)), "#view=table&unit=ms")
    cells = page.locator("td:last-child")
    bands = cells.evaluate_all("cells => cells.map(c => +c.style.getPropertyValue('--band'))")
    assert bands == [0, 1, 1, 2, 3, 4, 5, 6, 6, 3]
    shades = cells.evaluate_all("cells => cells.map(c => getComputedStyle(c).backgroundColor)")
    assert (len(set(shades)), shades[-1]) == (7, shades[4])
    assert texts(page, "td:last-child")[-2:] == ["0.0019 ms 90% slower", "88 tokens/s 14% slower"]


def test_tests_are_sorted_searched_filtered_and_grouped(visit):
    page = visit(at="#view=table&track=n150")
    for sort, first in (("largest", "tanh_bw"), ("smallest", "cos"), ("faster", "tanh_bw")):
        page.select_option("[name=sort]", sort)
        assert texts(page, ".test")[::3] == [first, "add_"]  # a failure has no rank
    page.select_option("[name=sort]", "slower")
    assert texts(page, ".test") == ["cos", "exp", "tanh_bw", "add_"]
    page.click("summary")
    page.check("[value=Trigonometric]")
    page.check("[name=group]")
    assert texts(page, "tbody th") == ["Backward", "tanh_bw", "Trigonometric", "cos"]
    page.fill("[name=q]", "CO")
    assert texts(page, ".test") == ["cos"]


def test_dates_are_limited_to_a_range_or_to_the_eventful(visit):
    page = visit(at="#view=table&from=2026-01-02&to=2026-01-31")
    assert dates(page)[::29] == ["2026-01-02", "2026-01-31"]
    # Of twenty tests: one is slower, two are 9% slower, two are 6% faster, two are 11% slower.
    values = {f"op{n}": [100] * 5 for n in range(18)}
    values |= {"a": [100, 200, 218, 205, 228], "b": [100, 100, 109, 102, 114]}
    page = visit(history(track("n150", values)), "#view=table&eventful=1")
    assert dates(page) == ["2026-01-04", "2026-01-05"]


def test_a_long_table_comes_in_pages_and_is_exported_whole(visit):
    page = visit(history(track("n150", {f"op{n}": [1] * 20 for n in range(90)})), "#view=table")
    assert len(exported(page)) == 91
    page.click("text=Show more (10 left)")
    assert page.locator(".series").count() == 90


def test_the_export_has_the_view_the_newest_date_or_all(visit):
    page = visit(at="#view=table&track=n150&q=a&unit=us&from=2026-02-27&to=2026-02-28")
    assert exported(page)[1:] == [
        ["add_", "In-place", "n150", "kernel", "µs", "0.5", "0.5"],
        ["tanh_bw", "Backward", "n150", "kernel", "µs", "9", "9"],
    ]
    assert [line[5:] for line in exported(page, "Newest date")] == [
        ["2026-03-01 (00000059)"],
        ["failed: timed out after 300 s"],
        ["6"],
    ]
    assert len(exported(page, "All dates")[0]) == 5 + 60


def test_a_trend_has_samples_a_level_in_its_band_and_marked_steps(visit):
    page = visit()
    page.click(".change a")
    assert texts(page, "h1, .trend h2") == ["exp", "n150"]
    assert page.get_attribute(".samples", "d").count("M") == 2 * (30 + 10)  # around the step
    page.click(".links >> text=All dates")
    assert drawn(page).get_attribute(".samples", "d").count("M") == 2 * 60
    box = {
        name: page.locator(f".trend .{name}").evaluate("e => e.getBoundingClientRect().toJSON()")
        for name in ("level", "band", "edge")
    }
    # The level spans 2,000 to 3,000 ns, and the band adds about 4% of each.
    assert box["band"]["height"] / box["level"]["height"] == pytest.approx(1.2, abs=0.01)
    along = (box["edge"]["x"] - box["level"]["x"]) / box["level"]["width"]
    assert along == pytest.approx(50 / 59, abs=0.005)
    page.locator(".trend svg").press("ArrowLeft")
    assert texts(page, ".readout") == ["2026-02-28 03:00 · 00000057…00000058 · 2.97 µs, 3.03 µs"]
    page.locator(".trend svg").hover(position={"x": 1, "y": 100})
    assert texts(page, ".readout") == ["2026-01-01 03:00 · 00000000 · 1.98 µs, 2.02 µs"]
    page.click(".mark text")
    assert texts(page, "h1") == ["exp slower"]


def test_every_view_has_a_link_and_the_back_button_retraces_them(visit):
    page, seen = visit(), []
    for act in (
        lambda: page.click("nav >> text=Table"),
        lambda: page.uncheck("[name=track][value=p100a]"),
        lambda: page.locator("[name=q]").press_sequentially("exp"),
        lambda: page.click("nav >> text=Charts"),
        lambda: page.click("#charts a"),
        lambda: page.click(".change a"),
    ):
        seen.append((page.url, texts(page, "main"), page.input_value("[name=q]")))
        act()
        assert texts(page, "main") != seen[-1][1]
    for view in reversed(seen):
        page.go_back()
        assert (page.url, texts(page, "main"), page.input_value("[name=q]")) == view
    for url, text, _ in seen:
        page.goto("about:blank")
        page.goto(url)
        assert texts(page, "main") == text


@pytest.mark.parametrize(
    ("at", "expected"),
    [
        ("#view=constructor&show=constructor&%", "exp slower"),
        ("#view=table&sort=constructor&unit=constructor", "1.2 µs"),
        ("#view=event&id=gone", "No event has this id"),
        ("#view=trend&test=gone", "lack this test"),
        ("#view=trend&test=exp&metric=kernel&from=2030-01-01", "No runs on these dates"),
        ("#view=trend&test=add_&metric=kernel&from=2026-03-01", "failed: timed out"),
    ],
)
def test_a_stale_or_mistyped_link_still_shows_something(visit, at, expected):
    expect(visit(at=at).locator("#view")).to_contain_text(expected)


def test_the_theme_and_the_unit_are_kept(visit):
    page = visit(at="#view=table")
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.click("#theme")
    page.select_option("[name=unit]", "ns")
    page = visit()
    expect(page.locator("body")).not_to_have_css("background-color", light)
    assert texts(page, ".change")[0] == "exp 2,000 ns → 3,000 ns 50% slower"


@pytest.mark.parametrize("width", [1280, 360])
def test_hostile_text_stays_text_and_no_view_is_wider_than_the_screen(visit, width):
    bad = '=1+1</script><img src=x onerror=alert(1)>&track=#"{{7*7}}' + "W" * 80
    runs = replace(track(bad, {bad: [5, 6, NAN]}, {(0, 2): bad}), commits=[commit(0), bad, bad])
    step = event(bad, 1, [bad], bad, commit=bad)
    step.changes.append(replace(step.changes[0], percent=None, reason=bad))
    page = visit(replace(history(runs, events=[step], warnings=[bad]), branch=bad), width=width)
    assert not texts(page, ".event p a")  # its commit is no hash
    for link, where in (
        ("nav >> text=Changes", ".event h3"),
        (".event h3 a", ".reason"),
        (".change a", ".trend h2"),
        ("nav >> text=Charts", "#charts b"),
        ("nav >> text=Table", ".failed small"),
    ):
        page.click(link)
        assert texts(page, where) == [bad]
        assert not page.locator("img").count()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert exported(page)[1] == [
        *(f"'{bad}", "Other", f"'{bad}", "kernel", "ns"),
        *("5", "6", f"failed: {bad}"),
    ]


def test_on_a_phone_the_table_opens_on_the_newest_date_beside_the_names(visit):
    page = visit(at="#view=table", width=360)
    for cell in ("thead th:last-child", "tbody th >> nth=0"):
        expect(page.locator(cell)).to_be_in_viewport(ratio=0.95)
    names, *columns = (th.bounding_box() for th in page.locator("thead th").all())
    edge = names["x"] + names["width"]
    assert min(abs(column["x"] - edge) for column in columns) < 1  # no figure is cut in two
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_an_empty_history_says_what_to_do(visit):
    for at in ("", "#view=table", "#view=charts"):
        expect(visit(history(), at).locator("#scope")).to_contain_text("tenspeed history import")


def test_a_single_run_has_a_table_and_a_trend(visit):
    page = visit(history(track("n150", {"exp": [2500]})), "#view=table")
    assert texts(page, "td") == ["2.5 µs"]
    page.click(".test")
    assert texts(page, ".readout") == ["2026-01-01 03:00 · 00000000 · 2.475 µs, 2.525 µs"]


def test_a_missing_data_file_is_named(visit, tmp_path):
    page = visit()
    lost = next(tmp_path.glob("dashboard/track-*.js"))
    lost.unlink()
    page.click("nav >> text=Table")
    expect(page.locator("#view .warning")).to_contain_text(f"{lost.name} did not load")
    page.trouble.clear()  # Chromium says so too


def test_it_works_from_a_web_server_under_a_sub_path(visit, tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = visit(at="#view=table", root=f"http://127.0.0.1:{server.server_port}")
        server.shutdown()
    assert len(dates(page)) == 20


def test_a_mark_shows_as_text(visit):
    mark = Mark("expected", "<b>more accurate</b>", "https://example.com/pull/1", day(51))
    events = [event("exp slower", 50, open=False, fixed=True, mark=mark)]
    page = visit(history(*MONTHS.tracks, events=events))
    assert page.locator(".event mark").all_inner_texts() == ["step", "fixed", "expected"]
    assert "Marked expected on 2026-02-21. <b>more accurate</b>" in page.inner_text(".triage")
    assert page.get_attribute(".triage a", "href") == mark.link
