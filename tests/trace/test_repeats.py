import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenspeed.trace.repeats import Repeat, common_prefix, dominant_repeat


@pytest.mark.parametrize(
    ("text", "repeat"),
    [
        ("habcabcabt", Repeat(1, 9, 3)),
        ("abab", Repeat(0, 4, 2)),
        ("xyzabab", Repeat(3, 7, 2)),
        ("wxyzabab", None),  # only half of the text
        ("abcab", None),
        ("aaaa", None),
        ("ababtababt", Repeat(0, 10, 5)),
        ("abababaabababa", Repeat(0, 14, 7)),
        ("", None),
    ],
)
def test_the_dominant_repeat(text, repeat):
    assert dominant_repeat(text) == repeat


@given(st.text("ab"), st.text("ab"), st.text("ab"))
def test_the_common_prefix_ends_at_the_first_difference(start, one, other):
    assert common_prefix(f"{start}x{one}", f"{start}y{other}") == len(start)
    assert common_prefix(start, start + other) == len(start)


@settings(max_examples=400)
@given(
    st.text("xy", max_size=3),
    st.lists(st.tuples(st.text("abc", min_size=1, max_size=4), st.integers(1, 9)), min_size=1),
    st.integers(2, 6),
    st.text("uv", max_size=3),
)
def test_the_repeated_block_is_recovered(head, parts, repeats, tail):
    block = "H" + "".join(part * times for part, times in parts) + "T"
    repeat = dominant_repeat(head + block * repeats + tail)
    if len(head + tail) < len(block) * repeats:
        assert (repeat.start, repeat.length, repeat.period) == (
            len(head),
            len(block) * repeats,
            len(block),
        )


@settings(max_examples=400)
@given(st.text("ab", max_size=40))
def test_a_repeat_found_is_a_repeat(text):
    if repeat := dominant_repeat(text):
        inside = text[repeat.start : repeat.stop]
        assert inside[repeat.period :] == inside[: -repeat.period]
        assert len(inside) >= 2 * repeat.period
        assert len(set(inside)) > 1
