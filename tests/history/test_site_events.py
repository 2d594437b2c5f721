"""Following an event through the dashboard in Chromium, on one site of made-up nights."""

# ruff: noqa: F811

import json
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect
from test_site import (  # noqa: F401
    MONTHS,
    REPO,
    along,
    browser,
    clashes,
    drawn,
    event,
    history,
    tab,
    texts,
    track,
    turned,
    visit,
)

from made import NEW_YEAR, commit, nights
from tenspeed.history.formats.base import Given
from tenspeed.history.importing import import_paths
from tenspeed.history.model import Mark, Series
from tenspeed.history.read import read_history
from tenspeed.history.site import write_site

REASON = "TT_FATAL: the circular buffers of this program do not fit in L1, on core (7, 7)"
NIGHTS = 100  # to 2026-04-10


def levels(night):
    """Night 20 slows `mish` for good, and makes `erf` much faster and `tanh` slower for a while.

    Night 8 slows `late` after two nights of failure. Night 94 has no run, and 92 an empty one.
    """
    if night in (92, 94):
        return {} if night == 92 else None
    times = {
        "mish": 1000 if night < 20 else 1300,
        "erf": 9000 if night < 20 else 1000,
        "tanh": 4000 if 20 <= night < 30 else 2000,
        "late": 500 if night < 6 else None if night < 8 else 530,
        "fill": 700 if night < 90 else None,
        "drift": 3000 * 1.003 ** min(max(night - 10, 0), 60),
        "restless": 2e8 * (1 + min(night, 40) // 5 % 2),
    }
    times |= {"gone": 800} if night < 96 else {}
    return {f"test_{name}": ns for name, ns in times.items()}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    results = nights(folder / "nights", levels, NIGHTS)
    last = json.loads((results / "99.json").read_text())
    last["metadata"] |= {"failures": {"test_fill": REASON}, "skipped": {"test_gone": "needs <2>"}}
    (results / "99.json").write_text(json.dumps(last))
    store = str(folder / "db")
    assert not import_paths([results], store, Given("n150")).broken
    found = read_history(store, now=NEW_YEAR + timedelta(NIGHTS - 1))
    mark = Mark("acknowledged", "Ada suspects the packer", None, NEW_YEAR)
    events = [replace(e, mark=mark) if e.commit == commit(8) else e for e in found.events]
    write_site(folder / "dashboard", replace(found, events=events), REPO, store)
    return (folder / "dashboard/index.html").as_uri(), events


@pytest.fixture
def go(site, tab):
    def run(at="", width=1280, index=site[0]):
        tab.set_viewport_size({"width": width, "height": 600})
        tab.goto("about:blank")
        tab.goto(index + at)
        return drawn(tab)

    tab.trouble.clear()
    yield run
    assert not tab.trouble


def event_at(site, night):
    return next(e for e in site[1] if e.commit == commit(night) and e.kind == "step")


def trend(test):
    return f"#view=trend&test=test_{test}&metric=kernel_duration"


def ranges(page):
    links = page.locator(f"#view a[href^='{REPO}']")
    return [link.get_attribute("href").removeprefix(REPO) for link in links.all()]


def test_an_event_opens_by_a_short_id_on_its_own_commits_and_its_open_slowdown(site, go):
    page = go(f"#view=event&id={event_at(site, 20).id[:4].upper()}")
    assert ranges(page) == [f"/compare/{commit(19)}...{commit(20)}"] * 2
    assert texts(page, ".trend h2") == ["test_mish on n150"]
    assert texts(page, ".action")[0] == (
        f"To find the commit, on n150: tenspeed bisect --good {commit(19)} --bad {commit(20)} "
        "--test test_mish"
    )
    page = go(f"#view=event&id={event_at(site, 8).id}")
    assert ranges(page) == [f"/compare/{commit(5)}...{commit(8)}"] * 2


def test_an_id_that_starts_several_lists_them(visit):
    page = visit(at="#view=event&id=old")
    assert texts(page, ".event h3") == ["old and open", "old and over"]


def test_an_old_event_is_listed_if_it_is_large_and_each_ends_in_its_action(site, go):
    page = go()
    titles = texts(page, ".event h3")
    assert event_at(site, 20).title in titles
    assert event_at(site, 8).title not in titles
    assert len(texts(page, ".event > .action:last-child code")) == len(titles)


@pytest.mark.parametrize(
    "words",
    [commit(5)[:7], commit(6), f"{commit(5)[:8]}..{commit(8)[:8]}", "packer ADA"],
    ids=["last good", "within", "range", "note"],
)
def test_a_search_finds_an_old_event_by_a_commit_of_its_range_or_its_note(site, go, words):
    page = go()
    page.fill("[name=q]", words)
    assert event_at(site, 8).title in texts(page, ".event h3")
    assert event_at(site, 20).title not in texts(page, ".event h3")


def test_a_creep_shows_its_drift_and_blames_no_commit(site, go):
    creep = next(e for e in site[1] if e.kind == "creep")
    page = go(f"#view=event&id={creep.id}")
    assert not ranges(page)
    assert f"a drift since {creep.changes[0].since:%Y-%m-%d}" in texts(page, ".event")[0]
    drift, dots = (page.locator(name).bounding_box() for name in (".drift", ".samples"))
    assert drift["width"] > dots["width"] / 2
    assert drift["height"] > dots["height"] * 0.7


def test_a_host_move_names_the_hosts_and_a_part_return_says_what_is_left(visit):
    moved = event("moved", 50)
    moved.changes[0] = replace(moved.changes[0], host_move="alder to birch", left_percent=25.0)
    for at in ("", "#view=event&id=moved"):
        page = visit(replace(MONTHS, events=[moved]), at)
        assert not ranges(page)
        assert "the host changed from alder to birch" in texts(page, ".event")[0]
        assert texts(page, ".change")[0].endswith("50% slower still 25% slower")


def test_zero_is_drawn_and_a_rise_from_it_is_no_failure(visit):
    values = {
        Series("exp", "kernel", "", False): [0, 0, 1, 12, 0],
        Series("none", "kernel", "", False): [0] * 5,
    }
    rise = event("rise", 2)
    rise.changes[0] = replace(rise.changes[0], unit="", before=0.0, after=1.0, percent=None)
    zeros = history(track("n150", values), events=[rise])
    page = visit(zeros, "#view=event&id=rise")
    assert texts(page, ".change")[0].endswith("0 → 1 up from 0")
    assert page.locator(".trend svg > text").all_text_contents()[5:] == ["0", "5", "10"]
    assert page.get_attribute(".level", "d").count("L") == 2 * 5 - 1
    page.click("nav >> text=Table")
    assert texts(page, "td")[:5] == ["0", "0", "1 up from 0", "12 1100% slower", "0 100% faster"]
    page.click(".test >> text=none")
    assert "NaN" not in drawn(page).inner_html("#view")


def test_a_chart_shows_failures(go):
    page = go("#view=charts&q=fill")
    assert page.get_attribute(".spark .failures", "d").count("M") == 8
    assert texts(page, ".failed") == [f"Failed on 8 dates, last on 2026-04-10: {REASON}"]


def test_a_tap_on_a_cell_with_no_value_shows_why_and_moves_nothing(go):
    page = go("#view=table", width=360)
    for test, nth, reason in (
        ("fill", -1, f"2026-04-10 failed: {REASON}"),
        ("gone", -1, "2026-04-10 skipped: needs <2>"),
        ("gone", -2, "2026-04-09 not in this run; last measured on 2026-04-06"),
        ("mish", -7, "2026-04-03 this run measured nothing"),
    ):
        cell = page.locator(f"tr:has-text('test_{test}') td").nth(nth)
        cell.evaluate("cell => cell.scrollIntoView({block: 'center', inline: 'end'})")
        before = cell.bounding_box()
        cell.click()
        assert texts(page, "#why") == [f"test_{test} on n150, {reason}"]
        expect(page.locator("#why")).to_be_in_viewport(ratio=1)
        assert cell.bounding_box() == before
        page.keyboard.press("Escape")


def test_the_table_sorts_by_any_date_or_by_all_in_view(go):
    page = go("#view=table&from=2026-01-18&to=2026-01-24")
    for first in ("test_tanh", "test_erf"):
        page.click("#by-2026-01-21")
        assert texts(page, ".test")[0] == first
    page = go("#view=table&dates=all&sort=grew")
    assert texts(page, ".test")[:3] == ["test_mish", "test_drift", "test_late"]


def test_an_op_stays_in_view_through_its_event_and_back(go):
    page = go(trend("erf"), width=360)
    link = page.locator(".change a[href^='#']").last
    link.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    link.click()
    assert texts(page, ".trend h2") == ["test_erf on n150"]
    assert "its leading change, test_mish" in texts(page, ".event")[0]
    page.go_back()
    assert texts(page, "h1") == ["test_erf"]
    assert page.evaluate("scrollY") == place > 0


def test_back_and_reload_return_to_the_same_row_and_column_of_an_unfolded_table(visit):
    page = visit(history(track("n150", {f"op{n}": [1] * 40 for n in range(60)})), "#view=table")
    page.click("text=Show all 40 dates")
    drawn(page).click(".more")
    page.locator("#grid").evaluate("grid => grid.scrollTo(300, grid.scrollHeight)")
    link = page.locator(".test").last
    link.scroll_into_view_if_needed()
    where = "grid => [scrollY, grid.scrollLeft, grid.scrollTop]"
    place = page.locator("#grid").evaluate(where)
    link.click()
    assert texts(page, "h1") == ["op59"]
    for step in (page.go_back, page.reload):
        step()
        assert drawn(page).locator("#grid").evaluate(where) == place


def test_a_chart_in_ns_has_whole_labels_and_marks_apart_either_way_up(go):
    page = go(trend("restless") + "&unit=ns", width=740)
    assert page.locator(".mark").count() == 8
    assert "400,000,000 ns" in page.locator(".trend svg").text_content()
    for width in (360, 740):
        assert not clashes(turned(page, width))


def test_a_click_pins_the_readout_and_the_link_keeps_it(go):
    page = go(trend("mish"))
    page.mouse.click(*along(page, 20 / 99))
    page.mouse.move(*along(page, 1))
    assert texts(page, ".readout")[0].startswith("2026-01-21")
    page = go(page.evaluate("location.hash"))
    assert texts(page, ".readout")[0].startswith("2026-01-21")
    page.click("text=Unpin")
    page.mouse.move(*along(page, 0))
    assert texts(page, ".readout")[0].startswith("2026-01-01")


def test_the_real_history(go, data, tmp_path):
    months = ("2025-11", "2026-07", "2026-08")  # the rest only takes longer to import
    paths = [path for month in months for path in Path(data, "history").rglob(f"{month}-*.json")]
    store = str(tmp_path / "db")
    import_paths(paths, store, Given())
    write_site(tmp_path / "dashboard", read_history(store), REPO, store)
    index = (tmp_path / "dashboard/index.html").as_uri()
    assert texts(go("#view=event&id=54d4", index=index), "a code")[0] == "130c682b…cdd4c8c4"
    for name in ("15777c62", "fdac9ddc"):
        page = go(f"#view=event&id={name}", index=index)
        test = texts(page, ".trend h2")[0].split()[0]
        assert texts(page, ".action code")[0].endswith(f"--test {test}")
        assert "slower" in page.text_content(".mark title")
    page = go("#view=charts&q=test_fill", index=index)
    assert texts(page, ".failed")[0].startswith("Failed on 20 dates, last on 2026-08-21")
