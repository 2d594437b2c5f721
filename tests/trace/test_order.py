"""Files that were sorted in a spreadsheet."""

import pytest

import damage
import made
from made import Run, eager, host, op, script, signpost

HOST = "HOST START TS"


def names(rows, drop=()):
    trace = made.load([made.without(row, *drop) for row in rows])
    return " ".join(trace.ops["name"]), " ".join(trace.warnings)


def mixed():
    """Two traces replayed in turn, among eager ops and signposts. All clocks keep one time."""
    run = Run()

    def send(*ops):
        for one in ops:
            run.calls = run.now // 10_000
            run.eager(one)
            run.now += 50_000

    def on_two(name, ns):
        return op(name, {0: ns, 1: ns + 7})

    send(on_two("w", 300), host("h", 100), on_two("v", 200))
    first = run.capture(on_two("b", 900), on_two("a", 100))
    second = run.capture(on_two("c", 500))
    run.now += 100_000
    for title in "xy":
        send(signpost(title))
        run.replay(second, 1).replay(first, 0)
        run.now += 50_000
        send(signpost("mid"), on_two("e", 400))
    return run.rows


@pytest.mark.parametrize("by", damage.SORTS)
def test_replays_go_back_among_eager_ops_and_signposts(by):
    order, warning = names(damage.SORTS[by](mixed()))
    assert order == "w h v x c b a mid e y c b a mid e"
    assert "were sorted" in warning
    assert "Signposts may be out of place" in warning


def test_a_file_in_order_is_left_alone():
    assert names(mixed()) == ("w h v x c b a mid e y c b a mid e", "")


def test_signposts_that_a_sort_put_last_go_back():
    order, warning = names(damage.SORTS["call"](eager(*script("a [x] b"))))
    assert order == "a x b"
    assert warning.endswith("IDs are the rows of the file as it is.")


def test_without_host_times_the_calls_give_the_order():
    assert names(eager(*script("cab"))[::-1], drop=[HOST])[0] == "c a b"
    assert "out of place" in names(eager(*script("c [x] ab"))[::-1], drop=[HOST])[1]


@pytest.mark.parametrize("turn", [lambda rows: rows[::-1], lambda rows: rows[3:] + rows[:3]])
def test_replays_alone_are_put_in_order(turn):
    rows = made.replayed([op("a", 1), op("b", 20), op("c", 300)], replays=2)[6:]
    trace = made.load(turn(rows))
    assert trace.ops.select("name", "replay").rows() == [(c, n) for n in (1, 2) for c in "abc"]


def test_joined_runs_are_not_interleaved():
    assert names(eager(*script("ab")) + eager(*script("cd"))) == ("a b c d", "")
    later = Run()
    later.calls = 2
    rows = [row | {HOST: row[HOST] - 25_000} for row in later.eager(*script("cd")).rows]
    assert names(rows + eager(*script("ab")))[0] == "c d a b"


def test_signposts_that_a_sort_heaped_up_are_warned_of_where_no_time_puts_them_back():
    marks = [made.signpost(title) for title in ("prefill_start", "prefill_end", "decode_start")]
    rows = [made.without(row, "HOST START TS") for row in made.eager(*made.spell("abc"), *marks)]
    assert "most likely sorted" in " ".join(made.load(rows).warnings)
    assert not made.load([rows[3], *rows[:3], *rows[4:]]).warnings
