"""Every op has a family, and its traits and settings read the same under every spelling."""

import re
import shutil
import subprocess
from collections import Counter

import pytest

import made
from conftest import ROOT, need
from tenspeed.ops import listed
from tenspeed.ops.catalogue import kind_of, listed_name
from tenspeed.ops.family import Family
from tenspeed.ops.names import short_name


def described(name, **attributes):
    return made.load(made.eager(made.op(name, attributes=attributes))).descriptions[0]


def test_every_device_op_of_the_installed_ttnn_is_listed():
    """ttnn wraps each device op in an adapter, so its library's symbols name them all."""
    rig = need(ROOT / ".venv-rig/installed", "no ttnn: run `make rig`").parent
    if not shutil.which("nm"):
        made.lacks("no nm: install binutils")
    libraries = rig.glob("venv/lib/*/site-packages/ttnn/**/_ttnn*.so")
    symbols = subprocess.check_output(["nm", "--demangle", *libraries], text=True)
    types = set(re.findall(r"MeshDeviceOperationAdapter<([\w:]+)", symbols))
    codes = {name.removesuffix("::DescriptorAdapterOperation").split("::")[-1] for name in types}
    assert len(types) > 300
    assert [code for code in codes if not kind_of(code).listed_as] == []
    others = {short_name(code) for code in codes if kind_of(code).family is Family.OTHER}
    examples = {"Example", "ExampleMultipleReturn", "ApplyDeviceDelay", "ExecuteTestHang"}
    assert others == {"GenericOp", "FusionDispatchOp", *examples}


def test_no_op_is_listed_twice():
    tables = (*listed.USUAL.values(), *listed.UNUSUAL.values())
    names = [name for table in tables for name in table.split()]
    assert Counter(map(listed_name, names)) == Counter(set(names))


def test_a_misspelt_key_fails_at_once():
    assert listed_name("Conv3dDeviceOperation") == "Conv3d"
    with pytest.raises(LookupError, match="Conv4d"):
        listed_name("Conv4d")


@pytest.mark.parametrize(
    ("category", "names"),
    {
        "Compute": "MorehLayerNormBackward RMSAllGather Conv3dDeviceOperation Matmul_RS TopK "
        "RotaryEmbeddingLlamaFusedQK PagedScaledDotProductAttentionDecode ReduceDeviceOperation "
        "MeshDeviceOperationAdapter<ttnn::operations::unary::UnaryDeviceOperation> ProdAll "
        "PreAllGatherDeviceOperation OptimizedConvNew FFTDeviceOperation",
        "CCL": "ttnn::experimental::AllGatherFooAsync LlamaReduceScatterCreateHeads AllToAll "
        "RingAttentionAllGatherAsyncDeviceOperation ReduceToRootOp",
        "TM": "GatherDeviceOperation NlpCreateHeadsVitDeviceOperation RepeatInterleave Pad Ternary",
        "DM": "PagedFillCacheDeviceOperation DramPrefetcher InterleavedToShardedPartial Where",
        "Other": "GenericOpDeviceOperation Frobnicate",
    }.items(),
)
def test_categories_of_listed_and_unlisted_names(category, names):
    found = {name: kind_of(name).category for name in names.split()}
    assert found == dict.fromkeys(names.split(), category)


@pytest.mark.parametrize(
    ("name", "usual"),
    [("Conv2dLater", True), ("Conv1dLater", False), ("FooNormBackward", False), ("MoEGPT", False)],
)
def test_an_op_with_other_operands_does_not_get_its_familys_model(name, usual):
    assert kind_of(name).usual == usual


@pytest.mark.parametrize(
    ("trait", "has", "lacks"),
    [
        ("is_decode", "SdpaDecodeDeviceOperation sdpa_decode NLPConcatHeadsDecode", "SDPA Decoder"),
        ("is_sparse", "SparseMatmulDeviceOperation", "Matmul"),
        ("is_minimal", "MinimalMatmulOp", "ReduceScatterMinimalAsync"),
        ("fuses_collective", "Matmul_RS RMSAllGather", "AllGather LayerNormPreAllGather"),
        ("is_conversion", "Untilize InterleavedToSharded Copy", "SliceReshardAsync Transpose"),
        ("is_all_to_all", "AllToAllAsync", "AllToAllDispatch AllToAllCombine"),
    ],
)
def test_traits(trait, has, lacks):
    names = f"{has} {lacks}".split()
    assert [name for name in names if getattr(described(name), trait)] == has.split()


@pytest.mark.parametrize(
    "attributes",
    [
        {"program_config": "C(in0_block_w=4;out_subblock_h=1;out_subblock_w=2)"},
        {"program_config_": "C(in0_block_w=4,out_subblock_h=1,out_subblock_w=2)"},
        {"config": "MinimalMatmulConfig(K_block_size=4;subblock_h=1;subblock_w=2)"},
    ],
)
def test_a_matmuls_blocks_under_each_spelling(attributes):
    settings = described("Matmul", **attributes).matmul
    assert (settings.inner_block, settings.subblock_h, settings.subblock_w) == (4, 1, 2)


def test_a_setting_that_is_absent_is_not_false():
    assert described("SDPA", is_causal="false").attention.is_causal is False
    assert described("SDPA", is_causal="std::nullopt").attention.is_causal is None


def test_the_ops_that_touch_part_of_a_tensor_are_spelt_as_listed():
    names = [*listed.CAPACITIES.split(), *listed.READ_IN_PART.split()]
    assert [listed_name(name) for name in names] == names
