"""A quantised checkpoint gives the logits of its dequantised weights, in bounded memory."""

import json
import shutil

import pytest
import safetensors.torch
import torch
import transformers

from tests.support import hub, models
from tests.support.client import assert_fails, canvass, probe
from tests.support.processes import memory_bytes, run_worker
from tests.support.quantisers import QUANTISERS
from tests.support.variants import SIZES

WIDTHS = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "head_dim": 16}
EXPERTS = {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
TOKENS = list(range(5, 400, 17))


def change_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def make_quantised(folder, quantiser, **sizes):
    """Returns the logits of the dequantised model. Only its first layer is dense."""
    torch.manual_seed(0)
    settings = SIZES | WIDTHS | EXPERTS | {"mlp_only_layers": [0]} | sizes
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model("qwen3_moe", **settings)
    )
    models.randomise(model)
    model.save_pretrained(folder)
    path = folder / "model.safetensors"
    plain, stored = safetensors.torch.load_file(path), {}
    for name, tensor in plain.items():
        parts = {"weight": tensor}
        if name.endswith(("_proj.weight", "lm_head.weight")):
            config, parts, meant = quantiser(tensor)
            assert 0 < (meant - tensor).std() < tensor.std()
            plain[name] = meant.float().contiguous()
        stored |= {name.removesuffix("weight") + key: v.contiguous() for key, v in parts.items()}
    safetensors.torch.save_file(plain, path)
    with torch.no_grad():
        logits = models.load(folder)(torch.tensor([TOKENS])).logits[0, -1]
    safetensors.torch.save_file(stored, path)
    change_config(folder, quantization_config=config)
    return logits


def logits_of(folder):
    segment = {"parent": -1, "bidirectional": False, "read": [len(TOKENS) - 1], "layers": []}
    [[logits]] = probe("pass", folder, [[segment | {"tokens": TOKENS}]])
    return torch.tensor(logits)


@pytest.mark.parametrize("form", QUANTISERS)
def test_the_logits_are_those_of_the_dequantised_weights(form, tmp_path):
    sizes = {"intermediate_size": 96, "vocab_size": 1530} if form == "fp8 by block" else {}
    expected = make_quantised(tmp_path, QUANTISERS[form], **sizes)
    # That library rounds what it has dequantised to bf16.
    tolerance = 0.05 if form == "compressed nvfp4" else 1e-4
    torch.testing.assert_close(logits_of(tmp_path), expected, atol=tolerance, rtol=0)


def test_parts_that_do_not_fit_together_are_refused_by_name(tmp_path):
    make_quantised(tmp_path, QUANTISERS["gptq of 4 bits"])
    path, module = tmp_path / "model.safetensors", "model.layers.0.mlp.down_proj"
    whole = {name: tensor.clone() for name, tensor in safetensors.torch.load_file(path).items()}
    for part, change, message in [
        ("g_idx", lambda tensor: tensor + 1, "lacks a group"),
        ("qzeros", lambda tensor: tensor[:2], "another shape than its zero points"),
        ("qweight", lambda tensor: tensor[:, :32].clone(), "other outputs than its scales"),
    ]:
        name = f"{module}.{part}"
        safetensors.torch.save_file(whole | {name: change(whole[name])}, path)
        with pytest.raises(AssertionError, match=f"{module}.*{message}"):
            logits_of(tmp_path)
    change_config(tmp_path, quantization_config=None)
    with pytest.raises(AssertionError, match="that config.json does not state"):
        logits_of(tmp_path)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"quant_method": "bitsandbytes"}, 'quant_method is "bitsandbytes"'),
        ({"quant_method": "awq", "version": "gemv"}, 'version is "gemv"'),
        ({"quant_method": "gptq", "checkpoint_format": "marlin"}, 'checkpoint_format is "marlin"'),
        ({"quant_method": "compressed-tensors", "format": "lut-b"}, 'format is "lut-b"'),
        ({"quant_method": "compressed-tensors", "transform_config": {"a": 1}}, "transform_config"),
        ({"bits": 4}, "name no quant_method"),
    ],
)
def test_other_forms_are_refused_from_the_configuration(config, message, tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    change_config(folder, quantization_config=config)
    assert_fails(canvass("models", folder), message)


def test_loading_holds_one_expert_at_a_time(tiny_model, tmp_path):
    """The one layer has 1.1 GiB of experts in f32. Held together, they would break the bound."""
    sizes = {"hidden_size": 1024, "moe_intermediate_size": 1024, "num_experts": 2}
    make_quantised(tmp_path, QUANTISERS["fp8 by channel"], **sizes, num_hidden_layers=2)
    path, count = tmp_path / "model.safetensors", 96
    tensors = safetensors.torch.load_file(path)
    for name in [name for name in tensors if ".experts.0." in name]:
        tensors |= {name.replace("s.0.", f"s.{i}."): tensors[name].clone() for i in range(count)}
    tensors["model.layers.1.mlp.gate.weight"] = torch.randn(count, 1024)
    safetensors.torch.save_file({name: t.clone() for name, t in tensors.items()}, path)
    change_config(tmp_path, num_experts=count, num_local_experts=count)
    shutil.copy(tiny_model / "tokenizer.json", tmp_path)
    with run_worker(f"--model={tmp_path}", "--dtype=f32", "--cache-size=16MiB") as worker:
        final = memory_bytes(worker.process.pid, "VmRSS")
        assert worker.peak_memory_bytes() - final < 256 << 20
        assert "in f32 the weights take about 1.1 GiB" in worker.log()
        assert 1.1 < final / 2**30 < 1.6


def test_weights_that_cannot_fit_are_never_fetched(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    change_config(folder, intermediate_size=1 << 30, hidden_size=1 << 12)
    with hub.Hub(folder).running() as running:
        env = {"HF_ENDPOINT": running.endpoint, "HF_HUB_CACHE": str(tmp_path / "cache")}
        done = canvass("serve", "--port=0", f"--model={hub.MODEL}", env=env)
        assert_fails(done, "the weights take about", "this machine allows")
        assert canvass("models", hub.MODEL, env=env).stdout.count("do not fit") == 3
        assert not any(name.endswith(".safetensors") for _, _, name, _ in running.requests)


@pytest.mark.parametrize("name", ["qwen3", "qwen3.5-moe", "gemma3"])
def test_models_counts_the_parameters_that_transformers_has(name, tmp_path):
    model = models.load(models.make_tiny(name, tmp_path))
    count = sum(p.numel() for key, p in model.named_parameters() if "vis" not in key)
    said = canvass("models", tmp_path).stdout.split(" million parameters")[0].split()[-1]
    assert float(said) == pytest.approx(count / 1e6, abs=0.012)
