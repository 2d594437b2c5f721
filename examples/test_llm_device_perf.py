"""tt-metal's per-layer LLM test, on the `device_perf` fixture. It has not been run on a card.

Copy it into a tt-metal checkout, and run it from the top:

    pytest test_llm_device_perf.py -k "llama3_8b and decode" --tenspeed-update   # write the targets
    pytest test_llm_device_perf.py -k "llama3_8b and decode"                     # check them

Each choice of parameters, on each kind of machine, has a file in `perf_targets/` beside this one.
"""

import pytest

DEMO = "models/tt_transformers/demo/simple_text_demo.py"
MODELS = {
    "llama3_70b": "meta-llama/Llama-3.3-70B-Instruct",
    "llama3_8b": "meta-llama/Llama-3.1-8B-Instruct",
    "qwen3_32b": "Qwen/Qwen3-32B",
}


@pytest.mark.no_reset_default_device  # the profiled process opens the device, so this one must not
@pytest.mark.parametrize("seq_len", [1024, 32768, 131072], ids="seq{}".format)
@pytest.mark.parametrize("layers", [2, 10], ids="layers{}".format)
@pytest.mark.parametrize("data_parallel", [1, 2, 4, 8], ids="dp{}".format)
@pytest.mark.parametrize("batch", [1, 32], ids="bs{}".format)
@pytest.mark.parametrize("mode", ["prefill", "decode"])
@pytest.mark.parametrize("model", MODELS)
def test_device_perf(device_perf, model, mode, batch, data_parallel, layers, seq_len):
    device_perf(
        f"pytest {DEMO} -k 'device-perf and performance' --mode {mode} --batch_size {batch} "
        f"--data_parallel {data_parallel} --num_layers {layers} --max_seq_len {seq_len} "
        "--max_generated_tokens 2 --paged_attention 1 --use_prefetcher True",
        env={"HF_MODEL": MODELS[model]},
        op_support_count=max(1333, seq_len // 10),
        timeout=600,
        num_layers=layers,
    )
