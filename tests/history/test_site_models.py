"""The dashboard's views of models, used in Chromium."""

# ruff: noqa: F811

import re
from datetime import timedelta

import pytest
from test_site import along, browser, clashes, drawn, tab, texts, turned, visit  # noqa: F401

from made import NEW_YEAR, commit, matmul, op
from made_model import inserted, model, slowed, trace
from made_plan import MadePlan
from tenspeed.history.formats.base import Given
from tenspeed.history.importing import import_paths
from tenspeed.history.read import read_history

TOY, PLANNED = "#view=model&track=n150+toy", "#view=model&track=n150+planned"
MATMUL, SDPA = "MatmulDeviceOperation", "SDPAOperation"
NS = {"ns": 1, "µs": 1e3, "ms": 1e6}


def toy(day):
    """Nights 4 to 7 lack the Unary. Night 8 adds a Clone, and 12 slows SDPA by 20%.
    Night 16 reconfigures a matmul in one layer, and 17 does so again."""

    def edit(ops, layer):
        if day >= 16 and layer == 2:
            ops[1] = matmul(32, 1024, 3072, 41_000, attributes={"in0_block_w": 8 * (day - 15)})
        ops = slowed(ops, 2, 1.2) if day >= 12 else ops
        ops = [one for n, one in enumerate(ops) if n != 6 or not 4 <= day < 8]
        return inserted(ops, 1, op("<b>Clone", 5_000)) if day >= 8 else ops

    return model(edit=edit)


def planned(day):
    plan = MadePlan()
    x, w = plan.write(32, 4096, at=3), plan.write(4096, 4096, at=4)
    if day:
        with plan.call("ttnn.clone", at=8):
            w = plan.op("CloneOperation", w)
    plan.read(plan.matmul(x, w, at=12 + day, memory="L1" if day else "DRAM"), at=20)
    return plan


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")

    def add(path, workload, day):
        given = Given("n150", None, commit(day), NEW_YEAR + timedelta(day), workload=workload)
        assert not import_paths([path], str(folder / "db"), given).broken

    for day in range(20):
        add(trace(folder / "night.csv", toy(day), day), "toy", day)
    for day in range(2):
        add(planned(day).save(folder / "plan.jsonl"), "planned", day)
        add(trace(folder / "night.csv", model(layers=4 + 4 * day), day), "young", day)
    return read_history(str(folder / "db"))


def between(first, last):
    return f"{TOY}&before={commit(first)[:7]}&after={commit(last)[:7]}"


def ns(text):
    sign, value, unit = re.search(r"([+\u2212])([\d.,]+) (\w+)", text).groups()
    return float(value.replace(",", "")) * NS[unit] * (1 if sign == "+" else -1)


def picked(page):
    return [text.split()[1] for text in texts(page, "#picker label")]


def test_ops_come_by_time_lost_and_add_up_to_the_total(visit, models):
    page = visit(models, between(0, 19) + "&unit=ns&rest=1")
    sdpa, clone, faster = texts(page, "#ops section .change")
    assert sdpa.startswith(f"{SDPA}#1 4 calls · 32x1024")
    assert clone.startswith("<b>Clone#1 added 4 calls")
    assert "1 call reconfigured 4 calls · 32x1024 1024x3072 in0_block_w 4 → 32" in faster
    assert [*map(ns, (sdpa, clone, faster))] == pytest.approx([32e3, 20e3, -20e3], abs=2500)
    # The Unary went and came back, so it is among the rest.
    assert sum("Unary" in line for line in texts(page, "#ops details .change")) == 1
    total = ns(texts(page, "#total .change")[0])
    deltas = [ns(line) for line in texts(page, "#ops .change") if "the same" not in line]
    assert sum(deltas) == pytest.approx(total, abs=len(deltas))
    for sums in ("#ops", "#sums section:first-child", "#sums section:last-child"):
        assert sum(map(ns, texts(page, f"{sums} h3"))) == pytest.approx(total, abs=3)
    assert not page.locator(".warning").count()


@pytest.mark.parametrize(
    ("runs", "told"),
    [
        ((0, 3), []),
        ((3, 5), ["UnaryDeviceOperation#1 removed 4 calls"]),
        ((5, 3), ["UnaryDeviceOperation#1 added 4 calls"]),
        ((16, 17), ["in0_block_w 8 → 16"]),
    ],
)
def test_only_what_changed_between_two_runs_stands_out(visit, models, runs, told):
    lines = texts(visit(models, between(*runs)), "#ops section .change")
    assert len(lines) == len(told)
    assert all(part in line for part, line in zip(told, lines, strict=True))


def test_runs_are_picked_on_the_chart_or_by_name_and_back_undoes_it(visit, models):
    page = visit(models, TOY)
    assert picked(page) == ["2026-01-01", "2026-01-20"]
    for day in (13, 10):
        drawn(page).mouse.click(*along(page, day / 19))
    assert picked(page) == ["2026-01-11", "2026-01-14"]
    page.mouse.move(*along(page, 0))
    assert texts(page, ".readout")[0].startswith("2026-01-01")
    page.hover("h1")  # off the chart, the run last clicked is read out
    assert texts(page, ".readout")[0].startswith("2026-01-11")
    assert texts(page, "#ops section a") == [f"{SDPA}#1"]
    for key, name in (("before", "2026-01-03"), ("after", commit(6)[:6])):
        drawn(page).fill(f"#{key}", name)
        page.press(f"#{key}", "Enter")
    assert picked(page) == ["2026-01-03", "2026-01-07"]
    page.go_back()
    assert picked(page) == ["2026-01-03", "2026-01-14"]
    page.reload()
    assert picked(page) == ["2026-01-03", "2026-01-14"]
    page.fill("#after", "2031")
    page.press("#after", "Enter")
    assert texts(page, ".warning, #ops")[0].startswith("No run with a total has that")


def test_an_op_opens_its_trend_and_back_keeps_the_place(visit, models):
    page = visit(models, between(0, 19), width=360)
    page.click("summary:has(h3)")
    link = page.locator("#ops details a").last
    link.scroll_into_view_if_needed()
    name, place = link.inner_text(), page.evaluate("scrollY")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    link.click()
    assert texts(page, "h1") == [name]
    assert page.locator(".trend .samples").count() == 1
    page.go_back()
    assert drawn(page).evaluate("scrollY") == place > 0


def test_a_models_chart_is_legible_on_a_phone_either_way_up(visit, models):
    page = visit(models, f"{TOY}&unit=ns", width=800)
    assert turned(page, 320).locator(".mark").count() >= 4
    assert not clashes(page)


def test_an_op_stays_in_view_from_its_trend_to_its_event(visit, models):
    page = visit(models, between(10, 13))
    page.click("#ops section a")
    drawn(page).click(".mark")
    assert texts(page, ".trend h2") == [f"{SDPA}#1 on n150 toy"]


def test_an_event_shows_its_ops_and_leads_to_its_two_runs(visit, models):
    event = next(e for e in models.events if e.workload == "toy" and e.commit == commit(8))
    page = visit(models, f"#view=event&id={event.id}")
    [clone] = (line for line in texts(page, ".change") if "Clone" in line)
    assert "added 4 calls · 32x1024" in clone
    assert ns(clone) == pytest.approx(20e3, rel=0.02)
    assert texts(page, ".action code")[0] == f"tenspeed bisect --event {event.id}"
    page.click("text=Compare its ops")
    assert picked(page) == ["2026-01-08", "2026-01-09"]


def test_a_plan_has_counts_and_peaks_and_no_speed(visit, models):
    page = visit(models, PLANNED)
    assert texts(page, "#total .change")[0].startswith("total 1 op → 2 ops +1 op")
    assert "peak DRAM 34.08 MB → 67.37 MB" in texts(page, "#total")[0]
    clone, changed = texts(page, "#ops section .change")
    assert re.match(r"CloneOperation#1 added .* model\.py:8", clone)
    assert re.search(r"reconfigured .* model\.py:13 .*DRAM_INTERLEAVED → L1_INTERLEAVED", changed)
    for link in ("text=planned (plan): 1 to 2 ops", "text=peak DRAM >> nth=-1", "h1"):
        assert not re.search(r"slower|faster|noise \d|\d [nµm]s", drawn(page).text_content("#view"))
        page.click(link)


def test_the_list_loads_no_model_and_the_table_has_none(visit, models):
    page, asked = visit(models), []
    page.on("request", note := lambda request: asked.append(request.url))
    page.click("nav >> text=Models")
    plan, old, young = texts(page, ".model")
    page.remove_listener("request", note)
    assert not asked
    assert re.match(r"planned \(plan\) on n150 1 open .*peak L1 .* 2 ops \+1 op 100% more", plan)
    assert ns(old) == pytest.approx(32e3, abs=8000)
    assert young.endswith("noise not known yet")
    page.click(".model >> text=young")
    assert texts(page, ".warning") == ["It went from 35 ops to 67. Check that each is one pass."]
    assert not visit(models, "#view=table&track=n150+toy").locator("#grid .series").count()
