import pytest

import made
from made import eager, op, tensor


def doubted(*ops):
    return made.load(eager(*ops)).ops["shapes_doubtful"].arg_true().to_list()


@pytest.mark.parametrize(
    ("times", "doubtful"),
    [
        ([10_000, 20_000], []),
        ([10_000, 20_001], [0, 1]),
        ([1000, 4000], []),
        ([1000, 4001], [0, 1]),
        ([10_000] * 9 + [30_000], [9]),
        ([10_000] * 9 + [4000], [9]),
        ([10_000] * 8 + [30_000], [*range(9)]),
        ([10_000] * 18 + [13_900, 30_000], [19]),
        ([10_000] * 18 + [14_100, 30_000], [18, 19]),
        ([10_000] * 18 + [7200, 30_000], [19]),
        ([10_000] * 18 + [7100, 30_000], [18, 19]),
    ],
)
def test_calls_of_one_description_are_doubted_if_their_times_are_uneven(times, doubtful):
    assert doubted(*(op("LayerNorm", ns) for ns in times)) == doubtful


def test_one_slow_call_discredits_every_call_of_an_elementwise_op():
    assert doubted(*[op("BinaryNg")] * 9, op("BinaryNg", 30_000)) == [*range(10)]


@pytest.mark.parametrize(
    ("name", "inputs"),
    [("AllGatherAsync", None), ("SDPAOperation", None), ("SparseMatmul", None), ("Full", [])],
)
def test_an_op_whose_time_does_not_follow_from_its_inputs_may_be_uneven(name, inputs):
    assert doubted(op(name, 10_000, inputs=inputs), op(name, 90_000, inputs=inputs)) == []


def sized(name, read, written):
    return op(name, inputs=[tensor(32, read), tensor(32, 32)], outputs=[tensor(32, written)])


@pytest.mark.parametrize(
    ("name", "written_before", "read_after", "doubtful"),
    [
        ("BinaryNg", 512, 512, [2]),
        ("BinaryNg", 512, 256, []),
        ("BinaryNg", 64, 64, []),  # what it reads
        ("BinaryNg", 128, 128, []),  # what it writes
        ("LayerNorm", 512, 512, []),
    ],
)
def test_an_elementwise_op_is_doubted_if_its_neighbours_agree_on_another_size(
    name, written_before, read_after, doubtful
):
    one = sized(name, 64, 128)
    before, after = sized("A", 96, written_before), sized("B", read_after, 160)
    assert doubted(one, before, one, after) == doubtful


def test_an_op_that_never_fits_its_neighbours_is_not_doubted():
    assert doubted(*[sized("A", 512, 512), sized("BinaryNg", 64, 64)] * 2) == []
