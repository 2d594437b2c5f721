"""Rules and savings that go by times, on ops whose floors and tuned times are set by hand."""

from dataclasses import replace

import pytest
from pytest import approx

from made import DRAM, L1, tensor
from made_sites import described, site, timed
from tenspeed.cost.floor import Floor
from tenspeed.cost.work import Work
from tenspeed.explain.findings import measured, rank, savings, twins
from tenspeed.explain.findings.cause import Cause
from tenspeed.explain.findings.wording import dram_use, evidence_of, timing

X = tensor(64, 96)  # 12,288 bytes
SHARDED = "L1_WIDTH_SHARDED"


def op(ns, name="Unary", source=X, *, floor=None, tuned=None, work=None, times=(), at=0, **more):
    """Unless `tuned` says otherwise, a tuned one takes 10 µs with its start of 2 µs."""
    like = {key: more.pop(key) for key in ("cores", "calls", "sound") if key in more}
    one = site(described(name, [source, X], [source], **more), at, **like)
    floor, tuned = Floor(floor or {"L1": 5000}), {"cores": 8000} if tuned is None else tuned
    return timed(replace(one, floor=floor, tuned=tuned, work=work or one.work), ns, **dict(times))


def saved(rule, *ops):
    return [cause.saving([one for one in ops if one.site in cause.sites]) for cause in rule(ops)]


def told(rule, *ops):
    [cause] = rule(ops)
    return f"{evidence_of(cause, [one for one in ops if one.site in cause.sites])} {cause.change}"


def on_chips(most, mean, least, name="Unary", **more):
    return op(most, name, calls=2, times={"chip_mean_ns": mean, "chip_min_ns": least}, **more)


@pytest.mark.parametrize(("slowest", "saving"), [(112_001, [7001]), (111_999, [])])
def test_chips_are_uneven_from_a_tenth_and_a_start(slowest, saving):
    ops = (on_chips(slowest, 105_000, 100_000, name) for name in ("AllGather", "Unary"))
    assert saved(measured.chip_imbalance, *ops) == saving


@pytest.mark.parametrize(
    ("balanced", "causal", "ring"),
    [("false", "true", True), ("true", "true", False), ("false", "false", False)],
)
def test_only_unbalanced_causal_attention_is_told_to_zigzag(balanced, causal, ring):
    one = on_chips(9000, 5000, 1000, "RingSDPA", is_balanced=balanced, is_causal=causal)
    words = told(measured.chip_imbalance, one)
    assert ("zigzag" in words, words[:20]) == (ring, "ID 10 takes 9.00 µs ")


def test_a_collectives_wait_is_counted_once_with_the_uneven_ops_since_the_last():
    def collective(slowest):
        return on_chips(slowest, 110_000, 100_000, "AllGather")

    uneven = on_chips(9000, 6000, 1000)
    ops = [uneven, uneven, collective(122_001), collective(122_001), uneven, collective(122_000)]
    ops += [collective(122_001), *[uneven] * 4, collective(122_001)]
    found = [(one.saving([]), one.counted_ns) for one in measured.collective_wait(ops)]
    assert found == [(10_000, 6000), (10_000, 0), (10_000, 0), (10_000, 10_000)]


@pytest.mark.parametrize(
    ("name", "limit", "ns", "saving"),
    [
        ("AllGather", "Ethernet", 12_001, [2001]),
        ("AllGather", "Ethernet", 12_000, []),
        ("AllGather", "DRAM", 50_000, []),
        ("AllGatherMatmulAsync", "Ethernet", 50_000, []),
    ],
)
def test_a_collective_is_slow_from_a_fifth_over_a_tuned_one(name, limit, ns, saving):
    one = op(ns, name, floor={limit: 6000})
    assert saved(measured.slow_collective, one) == saving
    assert not saving or ": 50.0% of the links' rate." in told(measured.slow_collective, one)


@pytest.mark.parametrize(
    ("name", "limit", "kernel_ns", "words"),
    [
        (
            "SDPA",
            "FLOP",
            60_000,
            ": 10.0% of peak, with q_chunk_size=64. In ttnn.SDPAProgramConfig",
        ),
        (
            "SdpaDecode",
            "DRAM",
            60_001,
            ": 10.0% of DRAM's peak once balanced, with q_chunk_size=64.",
        ),
    ],
)
def test_slow_attention_is_given_as_a_share_of_its_limit(name, limit, kernel_ns, words):
    how = {"floor": {limit: 5000}, "work": Work("x"), "q_chunk_size": 64}
    slow = op(50_000, name, times={"kernel_ns": kernel_ns}, **how)
    others = op(50_000, **how), op(10_000, name, **how), op(50_000, name, sound=False, **how)
    assert words in told(measured.attention_config, slow, *others)


def rows(y, x):
    cells = {"Y_PAD[LOGICAL]": f"{y}", "X_PAD[LOGICAL]": f"{x}", "LAYOUT": "ROW_MAJOR"}
    return tensor(y, x, dtype="UINT8") | cells


@pytest.mark.parametrize(
    ("name", "source", "limit", "words"),
    [
        ("Tilize", tensor(8, 8, 96), "DRAM", "75.0% of its 1x8x32x96 tensor is padding."),
        ("Tilize", tensor(8, 8, 96), "L1", "write this layout and memory_config, or shard"),
        ("Tilize", rows(64, 63), "L1", "it moves 64x63 in rows of 63 bytes."),
        ("Tilize", rows(1025, 1), "L1", "in rows of 1 bytes."),
        ("Tilize", rows(1024, 1), "L1", "or shard the tensor."),
        ("Tilize", rows(64, 64), "L1", "or shard the tensor."),
        ("Tilize", tensor(64, 96, memory=SHARDED), "L1", "layout and memory_config."),
        ("Concat", X, "L1", "layout and memory_config."),
        ("Transpose", X, "L1", "as it breaks up tiles or rows."),
        ("Reshape", X, "L1", "as it breaks up tiles or rows."),
    ],
)
def test_slow_movement_is_put_down_to_padding_narrow_rows_or_broken_tiles(
    name, source, limit, words
):
    assert words in told(measured.slow_movement, op(30_000, name, source, floor={limit: 5000}))


def test_an_op_is_far_from_tuned_at_two_and_a_half_times_and_an_estimate_needs_a_reason():
    ops = [op(30_000, name, times={"measured": False}) for name in ("Concat", "Transpose")]
    ops += op(25_000, "Concat"), op(25_002, "Concat"), op(90_000, "Concat", tuned={}), op(90_000)
    assert saved(measured.slow_movement, *ops) == [10_000, 7501]


def test_half_of_an_unexplained_excess_is_claimed_or_a_quarter_with_no_model():
    ops = [op(50_000, "Halo"), op(89_000, times={"kernel_ns": 100_000}), op(25_000)]
    ops += op(90_000, times={"kernel_ns": 100_000}), op(50_000, "Unheard")
    assert saved(measured.above_floor, *ops) == [40_000, 10_000]


@pytest.mark.parametrize(
    ("name", "memory", "words"),
    [
        ("Unary", SHARDED, "Try another shard shape"),
        ("Unary", DRAM, "Shard its input in L1"),
        ("Reduce", DRAM, "Keep its input in L1"),
        ("Reduce", L1, "Try it on another shape"),
    ],
)
def test_what_to_try_for_a_slow_op_depends_on_where_its_input_is(name, memory, words):
    assert words in told(measured.above_floor, op(50_000, name, tensor(64, 96, memory=memory)))


@pytest.mark.parametrize(
    ("times", "runs"),
    [
        ([1, 4999, 1, 1], 1),
        ([1, 1, 1], 0),
        ([1, 5000, 1, 1], 0),
        ([1, 0, 1, 1], 0),
        ([9000] * 4, 0),
    ],
)
def test_four_ops_in_a_row_of_under_5_us_are_tiny(times, runs):
    assert len(saved(measured.tiny_ops, *map(op, times))) == runs


def test_a_run_of_tiny_ops_counts_the_repeats_inside_it():
    ops = [op(1000, calls=2), op(3000, calls=6, at=1), op(1500, calls=2), op(500, calls=2)]
    assert told(measured.tiny_ops, *ops).startswith("6 in a row from ID 10 take 12.0 µs")
    assert saved(measured.tiny_ops, *ops) == [(1000 + 2000 + 1500 + 500) / 2]


@pytest.mark.parametrize(
    ("one", "words"),
    [
        (op(50_000), "ID 10 (64x96) takes 50.0 µs against a floor of 5.00 µs"),
        (
            op(50_000, calls=2, floor={"L1": 9}),
            "ID 10 (64x96) and its repeats average 50.0 µs against about 10.0 µs for a tuned op",
        ),
        (
            op(10_000, floor={"L1": 9}, times={"measured": False}),
            "ID 10 (64x96) is estimated at ~10 µs",
        ),
        (
            op(50_000, calls=2, floor={"L1": 0}, tuned={}, times={"measured": False}),
            "ID 10 (64x96) and its repeats are estimated at ~50 µs",
        ),
    ],
)
def test_a_time_is_set_against_a_near_floor_or_else_a_quicker_tuned_op(one, words):
    assert timing([one, op(1, "Other", times={"measured": not one.measured})]) == words


def test_dram_use_is_the_floors_share_of_the_time():
    assert dram_use([op(8000, floor={"DRAM": 6000}), op(1)]) == "75.0%"


@pytest.mark.parametrize(
    ("ns", "config", "saving"),
    [(60_000, "Reuse", 0), (60_001, "Reuse", 6001), (70_000, "MultiCast", 8000)],
)
def test_dram_sharding_reaches_three_fifths_of_peak_and_adds_two_ops(ns, config, saving):
    one = op(ns, "Matmul", floor={"DRAM": 28_800}, program_config=f"{config}(a=1)")
    assert savings.dram_sharded([one]) == approx(saving)


@pytest.mark.parametrize(
    ("tuned", "saving"), [(None, 68_000), ({"cores": 28_000}, 50_000), ({}, 68_000)]
)
def test_more_cores_give_half_of_the_ideal_gain_but_beat_no_tuned_op(tuned, saving):
    assert savings.more_cores([op(80_000, cores=4, tuned=tuned)], usable=64) == saving


def busy(ns, busy_ns, tuned_ns=8000, cores=4, **work):
    """Its matrix engines need `busy_ns` on 4 cores, at 2,048 FLOP a ns each."""
    work = Work("", flops=busy_ns * 4 * 2048, **work)
    return op(ns, "Matmul", work=work, tuned={"FLOP": tuned_ns}, cores=cores)


@pytest.mark.parametrize(
    ("one", "saving"),
    [
        (busy(90_000, 30_000), 0),
        (busy(90_000, 30_004), 22_503),
        (busy(90_000, 200_000), 67_500),
        (busy(90_000, 80_000, tuned_ns=200_000), 38_000),
        (busy(90_000, 240_000, cores_per_bank=2), 30_000),  # on 24 cores
        (busy(90_000, 10_000, cores=1), 30_000),
        (op(90_000, fidelity=""), 0),
    ],
)
def test_fewer_passes_shorten_the_time_that_the_matrix_engines_are_busy(one, saving):
    assert savings.fewer_passes([one], share=1 / 4) == approx(saving)


@pytest.mark.parametrize(
    ("one", "rereads", "saving"),
    [
        (busy(80_000, 20_000), False, 0),
        (busy(80_000, 20_008), False, 7503),
        (busy(80_000, 1), True, 30_000),
        (busy(80_000, 1, tuned_ns=240_000), True, 18_000),
        (busy(80_000, 1, tuned_ns=60_000, least_flops=1), True, 18_000),
    ],
)
def test_less_padding_saves_half_of_the_needless_matrix_time(one, rereads, saving):
    assert savings.unpadded_flops([one], useful=1 / 4, rereads=rereads) == approx(saving)


@pytest.mark.parametrize(
    ("ns", "dram_ns", "saving"),
    [
        (40_000, 18_000, 20_000),
        (200_000, 18_000, 25_000),
        (15_000, 18_000, 5000),
        (90_000, 9999, 0),
        (12_002, 10_002, 2002),
    ],
)
def test_l1_saves_what_it_would_for_a_tuned_op_times_this_ones_slowness(ns, dram_ns, saving):
    one = op(ns, tuned={"DRAM": dram_ns, "cores": 8000})
    assert savings.kept_in_l1([one], nbytes=11_000 * 288 * 0.85) == approx(saving)


@pytest.mark.parametrize(
    ("flop_ns", "softmax_ns", "busiest_ns"),
    [(4500, 0, 20_000), (4500, 30_000, 30_000), (0, 0, (2 * 12_288 + 2048 + 4096) / 288 / 0.85)],
)
def test_fused_attention_takes_three_starts_and_its_busiest_resource(
    flop_ns, softmax_ns, busiest_ns
):
    floor = {"FLOP": flop_ns} if flop_ns else None
    ops = (
        op(50_000, source=tensor(32, 32), floor=floor),
        op(7000),
        op(43_000, source=tensor(32, 64), floor=floor),
    )
    assert savings.fused_attention(ops, softmax_ns=softmax_ns) == approx(94_000 - busiest_ns)


@pytest.mark.parametrize(("floor_ns", "saving"), [(20_000, 0), (18_000, 15_000)])
def test_attention_under_a_fifth_of_peak_gets_a_quarter_of_the_way_to_the_usual(floor_ns, saving):
    one = op(106_000, floor={"FLOP": floor_ns}, tuned={"cores": 100_000})
    assert savings.tuned_attention([one]) == approx(saving)


@pytest.mark.parametrize(("ns", "saving"), [(50_000, 2 * (2000 + 2048 / 288 / 0.85)), (6000, 1000)])
def test_joined_matmuls_save_starts_and_reads_up_to_half_of_their_time_over_the_floor(ns, saving):
    ops = [op(ns, source=tensor(32, 32)), op(ns), op(1000)]
    assert savings.joined_matmuls(ops) == approx(saving)


@pytest.mark.parametrize(
    ("ops", "saving"),
    [
        ([op(14_501, a=1), op(10_000, a=2)], [4501]),
        ([op(14_500, a=1), op(10_000, a=2), op(90_000, b=1)], []),
        ([op(50_000, a=1), op(14_000, a=1), op(10_000, a=2)], []),
        ([op(50_000, a=1), op(10_000, a=2, calls=3), op(14_000, a=2)], [39_000]),
        ([op(50_000, a=1, b=1), op(12_000, a=2, b=1), op(10_000, a=1, b=2)], [40_000]),
        ([op(50_000, a=1, b=1), op(10_000, a=2, b=1), op(12_000, a=1, b=2)], [40_000]),
        ([op(50_000, dim=1, a=1), op(9000, dim=2, a=1), op(10_000, dim=1, a=2)], [40_000]),
        ([op(50_000, a=1), op(10_000, a=2, sound=False)], []),
    ],
)
def test_an_op_is_held_to_the_mean_of_its_fastest_twin_if_all_its_calls_are_slower(ops, saving):
    assert saved(twins.costly_setting, *ops) == saving


@pytest.mark.parametrize(
    ("slow", "fast", "words", "numerics"),
    [
        (
            {"a": "true"},
            {"a": "false"},
            "with a=True. ID 11 differs only in a=False, and takes 10.0 µs. Set",
            False,
        ),
        (
            {"cores": 8},
            {"cores": 32},
            "takes 10.0 µs. Give it the other's grid or shards, of 32",
            False,
        ),
        ({"grid": 1, "cores": 8}, {"grid": 2}, "takes 10.0 µs on 64 cores. Set grid=2.", False),
        ({"fidelity": "HiFi4"}, {}, "Set math_fidelity=ttnn.MathFidelity.HiFi2.", True),
        ({}, {"source": tensor(64, 96, memory=L1)}, "the other's memory_config", False),
        ({}, {"source": tensor(64, 96, dtype="BFLOAT8_B")}, "the other's dtype", True),
        ({"activation": "GELU"}, {}, "op of its own, or in its approximate form.", True),
        ({"activation": "SILU"}, {}, "needs the SILU, time it as an op of its own.", True),
        ({"activation": "SILU"}, {"activation": "RELU"}, "Use RELU only if", True),
    ],
)
def test_each_kind_of_setting_has_its_own_change(slow, fast, words, numerics):
    ops = op(50_000, **slow), op(10_000, at=1, **fast)
    assert words in told(twins.costly_setting, *ops)
    [cause] = twins.costly_setting(ops)
    assert (cause.changes_numerics, cause.edit is None) == (numerics, "activation" in slow)


def test_with_room_for_few_the_fastest_and_slowest_of_those_with_most_to_gain_are_compared(
    monkeypatch,
):
    def compared(room):
        monkeypatch.setattr(twins, "_MOST_COMPARED", room)
        ops = [op(ns, a=ns) for ns in (30_000, 10_000, 11_000, 12_000, 13_000)]
        ops += [op(ns, "Softmax", a=ns, calls=3) for ns in (1000, 9000)]  # 24 µs to gain
        ops += [op(ns, "Reduce", a=ns) for ns in (40_000, 55_000)]
        return [[one.mean_ns // 1000 for one in alike] for alike in twins._worth_comparing(ops)]

    assert compared(3) == [[1, 9]]
    assert compared(6) == [[1, 9], [10, 11, 13, 30]]
    assert compared(7) == [[1, 9], [10, 11, 12, 13, 30]]
    assert compared(9) == [[1, 9], [10, 11, 12, 13, 30], [40, 55]]


def test_a_saving_is_shared_among_its_ops_and_leaves_them_the_rest():
    ops = op(6000, calls=3), op(2000, "Softmax", at=1), op(500, at=2, sound=False)
    sites = [one.site for one in ops]

    def cause(ns, **more):
        return Cause("Topic", sites, ["Why."], "How.", lambda _: ns, **more)

    causes = [
        cause(0),
        cause(4000, counted_ns=2000),
        cause(1000, counted_ns=1000, changes_numerics=True),
    ]
    times = dict(zip(sites, ops, strict=True))
    [tally] = rank._priced(causes, times)
    assert [one.left_ns for one in ops] == [2250, 750, 500]
    found = rank._finding("rule", tally, times)
    assert (found.saving_ns, found.changes_numerics) == (3 * 1500 + 500, False)
    assert (found.title, found.op_ids) == ("Topic: Unary, Softmax (4 ops)", (10, 11, 110, 210))
    [tally] = rank._priced([cause(10**6), cause(1)], times)
    assert ([one.left_ns for one in ops], [*tally.saved_ns.values()]) == ([0, 0, 500], [6750, 750])


def test_calls_that_a_finding_removes_have_no_time_left():
    one = op(8000, calls=4)
    rank._leave_out([one], {110, 5})
    assert one.left_ns == 6000


def test_savings_that_are_guesses_claim_half():
    ops = op(30_000), op(50_000, times={"kernel_ns": 90_000})  # the second is explained already
    assert (savings.half(ops), savings.half_of_excess(ops)) == (40_000, 10_000)
    assert savings.unpadded_elements(ops, useful=1 / 4) == (80_000 - 2000) * 3 / 4 / 2


def test_fused_heads_take_a_start_and_a_tuned_ops_time_for_each_reshape():
    ops = op(30_000), op(50_000, tuned={"cores": 1000})
    assert savings.fused_heads(ops, reshapes=3) == 80_000 - 2000 - 3 * 10_000
