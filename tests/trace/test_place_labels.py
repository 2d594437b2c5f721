from tenspeed.trace.places import Frame, Place, labels_of


def labels(*calls):
    """Each call is its stack, such as "a.py:1 b.py:2", and a letter for each op that it ran."""
    stacks = [[frame.split(":") for frame in stack.split()] for stack, _ in calls]
    places = [Place("ttnn.add", tuple(Frame(f, int(n), "f", "") for f, n in s)) for s in stacks]
    return labels_of(places, {n: set(ops) for n, (_, ops) in enumerate(calls) if ops})


def test_a_wrapper_is_named_with_its_callers():
    assert labels(
        ("linear.py:12 mlp.py:40 run.py:5", "a"),
        ("linear.py:12 mlp.py:41 run.py:5", "b"),
        ("mlp.py:42 run.py:5", "c"),
    ) == ["linear.py:12 < mlp.py:40", "linear.py:12 < mlp.py:41", "mlp.py:42"]


def test_a_warm_up_with_a_set_up_op_shares_the_name_of_the_timed_pass():
    assert labels(("mlp.py:40 run.py:5", "sa"), ("mlp.py:40 run.py:9", "a")) == ["mlp.py:40"] * 2


def test_a_line_of_two_calls_has_one_name_in_the_warm_up_and_the_timed_pass():
    calls = [(f"mlp.py:40 run.py:{line}", op) for line in (5, 9) for op in "ab"]
    assert labels(*calls) == ["mlp.py:40"] * 4


def test_callers_that_tell_nothing_apart_are_left_out():
    assert labels(
        ("linear.py:12 module.py:7 mlp.py:40", "a"), ("linear.py:12 module.py:7 mlp.py:41", "b")
    ) == ["linear.py:12 < mlp.py:40", "linear.py:12 < mlp.py:41"]


def test_a_caller_has_its_folder_only_where_two_files_share_a_name():
    assert labels(
        ("op.py:1 /m/a/model.py:2", "a"),
        ("op.py:1 /m/b/model.py:2", "b"),
        ("op.py:1 /m/c.py:3", "c"),
    ) == ["op.py:1 < a/model.py:2", "op.py:1 < b/model.py:2", "op.py:1 < c.py:3"]


def test_uploads_are_told_apart_by_their_direct_caller():
    assert labels(
        ("load.py:3 mlp.py:8 run.py:1", ""),
        ("load.py:3 mlp.py:8 run.py:2", ""),
        ("load.py:3 mlp.py:9 run.py:1", ""),
    ) == ["load.py:3 < mlp.py:8", "load.py:3 < mlp.py:8", "load.py:3 < mlp.py:9"]
