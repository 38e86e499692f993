"""`canvass tune` and --adapter, against PyTorch and PEFT."""

import json
import re
import shutil
import signal
import subprocess

import peft
import pytest
import safetensors.torch
import torch

from tests.oracle.reference import Reference
from tests.oracle.test_probabilities import REQUEST, largest_error
from tests.support import cases, models
from tests.support.client import ask, assert_fails, canvass, probabilities
from tests.support.processes import BIN, ROOT, run_server

WEIGHTS = "adapter_model.safetensors"
TOPIC = {"topic": cases.QUESTIONS["topic"]}


def tune(model, path, output, *flags):
    return cases.succeed("tune", path, f"--model={model}", "--threads=1", "-o", output, *flags)


def serve(model, adapter, *flags):
    return run_server(
        f"--model={model}", f"--adapter={adapter}", "--dtype=f32", "--threads=1", *flags
    )


def adapted(folder, adapter):
    reference = Reference(folder)
    reference.model = peft.PeftModel.from_pretrained(reference.model, adapter, is_trainable=True)
    return reference


@pytest.mark.parametrize(
    ("variant", "loss"),
    [
        ("qwen3", "log"),
        ("qwen3", "brier"),
        ("qwen3.5-moe", "log"),
        ("gemma4-small", "brier"),
        ("gemma3-multimodal", "log"),
        ("granite", "log"),
        ("olmo2", "log"),
        ("phi3", "log"),
    ],
)
def test_peft_gives_our_answers_and_pytorch_our_gradients(variant, loss, tmp_path):
    folder = models.make_tiny(variant, tmp_path / "model")
    batch = cases.make(3, seed=0, noise=1)
    path = cases.write(tmp_path / "cases.jsonl", batch)
    flags = [f"--loss={loss}", "--validation=0", "--epochs=2", "--learning-rate=0.01"]
    tune(folder, path, tmp_path / "first", *flags)
    reference = adapted(folder, tmp_path / "first")
    expected = reference.probabilities(REQUEST)
    assert expected != pytest.approx(Reference(folder).probabilities(REQUEST), abs=1e-2)
    with serve(folder, tmp_path / "first") as server:
        assert largest_error(server, expected) < 1e-4

    losses = []
    for case in batch:
        for name, question in case["questions"].items():
            found = reference.distribution(*reference.exchange(case["state"], question))
            label = case["labels"][name]
            label = ["no", "yes"][label] if name == "code" else str(label)
            errors = [(p - (outcome == label) * 1.0) ** 2 for outcome, p in found.items()]
            losses.append(sum(errors) if loss == "brier" else -found[label].log())
    mean = sum(losses) / len(losses)
    mean.backward()
    factors = {
        n.replace(".default", ""): p
        for n, p in reference.model.named_parameters()
        if p.grad is not None
    }
    torch.nn.utils.clip_grad_norm_(factors.values(), 1)

    start = [f"--adapter={tmp_path}/first", "--stop-after=1", "--pass-tokens=200"]
    said = tune(folder, path, tmp_path / "second", *flags, *start).stdout
    assert float(said.split()[3]) == pytest.approx(mean.item(), abs=2e-4)
    # After one step, Adam's first moment is a tenth of the clipped gradient.
    saved = safetensors.torch.load_file(tmp_path / "second" / "checkpoint.safetensors")
    assert len(factors) * 3 == len(saved)
    for name, factor in factors.items():
        torch.testing.assert_close(10 * saved[f"{name}.mean"], factor.grad, atol=2e-5, rtol=1e-3)


def test_an_adapter_made_by_peft_is_served_even_across_ranks(tiny_model, tmp_path):
    config = peft.LoraConfig(
        r=3, lora_alpha=2, use_rslora=True, init_lora_weights=False, target_modules="all-linear"
    )
    peft.get_peft_model(models.load(tiny_model), config).save_pretrained(tmp_path)
    with serve(tiny_model, tmp_path, "--tensor-parallel=2") as server:
        assert largest_error(server, adapted(tiny_model, tmp_path).probabilities(REQUEST)) < 1e-4
        assert re.fullmatch(r"\w{12}-\w{12}\+\w{12}", ask(server, REQUEST)["x_revision"])


@pytest.mark.parametrize(
    ("variant", "modules"), [("gemma3-multimodal", ["q_proj", "v_proj"]), ("phi3", "all-linear")]
)
def test_an_adapter_for_a_vision_tower_too_or_for_fused_projections(variant, modules, tmp_path):
    folder = models.make_tiny(variant, tmp_path / "model")
    config = peft.LoraConfig(r=2, lora_alpha=1, init_lora_weights=False, target_modules=modules)
    peft.get_peft_model(models.load(folder), config).save_pretrained(tmp_path)
    # With no --model, the adapter's own is loaded.
    with run_server(f"--adapter={tmp_path}", "--dtype=f32", "--threads=1") as server:
        assert largest_error(server, adapted(folder, tmp_path).probabilities(REQUEST)) < 1e-4


def test_an_adapter_keeps_the_template_that_it_was_tuned_with(tiny_model, tmp_path):
    path = cases.write(tmp_path / "cases.jsonl", cases.make(8, seed=0, questions=TOPIC))
    (tmp_path / "own.jinja").write_text("USER: {{ messages[-1].content }} BOT:")
    tune(tiny_model, path, tmp_path / "out", "--epochs=1", f"--chat-template={tmp_path}/own.jinja")
    flags = [f"--model={tiny_model}", f"--adapter={tmp_path}/out", "--show-prompt"]
    assert "\nUSER: " in cases.succeed("ask", "--state=s", "--yes-no=So?", *flags).stdout


def test_an_interrupted_run_resumes_to_the_same_adapter(tiny_model, tmp_path):
    path = cases.write(tmp_path / "cases.jsonl", cases.make(40, seed=0, questions=TOPIC))
    flags = ["--epochs=4", "--patience=9"]
    tune(tiny_model, path, tmp_path / "whole", *flags)
    command = [
        BIN / "canvass",
        "tune",
        path,
        f"--model={tiny_model}",
        "--threads=1",
        "-o",
        tmp_path / "parts",
        *flags,
    ]
    assert (
        "paused after step 2 of 20"
        in tune(tiny_model, path, tmp_path / "parts", *flags, "--stop-after=2").stderr
    )
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as running:
        next(line for line in running.stderr if "resuming after step 2" in line)
        running.send_signal(signal.SIGINT)
        assert "the same command will go on" in running.stderr.read()
    assert_fails(canvass(*command[1:], "--rank=4"), "is of a run with other cases, flags or model")
    tune(tiny_model, path, tmp_path / "parts", *flags)
    assert (tmp_path / "parts" / WEIGHTS).read_bytes() == (
        tmp_path / "whole" / WEIGHTS
    ).read_bytes()
    assert_fails(canvass(*command[1:]), "already holds an adapter")


def test_the_stored_sample_of_a_checkpoints_note_still_resumes(tiny_model, tmp_path):
    path = cases.write(tmp_path / "cases.jsonl", cases.make(40, seed=0, questions=TOPIC))
    tune(tiny_model, path, tmp_path / "out", "--stop-after=1")
    checkpoint = tmp_path / "out" / "checkpoint.safetensors"
    with safetensors.safe_open(checkpoint, "pt") as file:
        digest = json.loads(file.metadata()["canvass"])["digest"]
    note = json.loads((ROOT / "tests" / "fixtures" / "checkpoint-v1.json").read_text()) | {
        "digest": digest
    }
    tensors = safetensors.torch.load(checkpoint.read_bytes())
    safetensors.torch.save_file(tensors, checkpoint, {"canvass": json.dumps(note)})
    assert (
        "paused after step 8" in tune(tiny_model, path, tmp_path / "out", "--stop-after=1").stderr
    )


def test_it_stops_early_and_keeps_the_best_epoch(tiny_model, tmp_path):
    path = cases.write(tmp_path / "cases.jsonl", cases.make(24, seed=0, questions=TOPIC, noise=1))
    flags = ["--epochs=60", "--validation=0.5", "--learning-rate=0.02"]
    said = tune(tiny_model, path, tmp_path / "out", *flags).stdout
    losses = [float(loss) for loss in re.findall(r"held-out loss ([\d.]+)", said)]
    best = losses.index(min(losses)) + 1
    assert len(losses) == best + 2
    assert f"stopped early; the adapter of epoch {best} is in" in said


def test_block_diffusion_gives_a_plain_model_all_three_strategies(tiny_model, tmp_path):
    train = cases.write(tmp_path / "train.jsonl", cases.make(60, 0, TOPIC, noise=0))
    flags = [
        "--objective=block-diffusion",
        "--mask-id=9",
        "--layout=questions_first",
        "--epochs=8",
        "--learning-rate=0.01",
        "--validation=0",
    ]
    tune(tiny_model, train, tmp_path / "out", *flags)
    with serve(tiny_model, tmp_path / "out") as server:
        for strategy in ("fork_kv", "single_pass", "diffusion_canvas"):
            test = [
                c | {"x_options": {"strategy": strategy}} for c in cases.make(30, 1, TOPIC, noise=0)
            ]
            scores = cases.evaluate(
                cases.write(tmp_path / "test.jsonl", test), f"--server={server.address}"
            )
            assert scores["served"]["all"]["accuracy"]["value"] > 0.8, strategy


@pytest.fixture
def sample(tmp_path):
    """The stored sample of version 1, with factors made up for it."""
    folder = shutil.copytree(ROOT / "tests" / "fixtures" / "adapter-v1", tmp_path / "sample")
    name = "base_model.model.model.layers.0.mlp.up_proj.lora_{}.weight"
    torch.manual_seed(0)
    factors = {name.format("A"): torch.randn(2, 72) / 9, name.format("B"): torch.randn(100, 2) / 9}
    safetensors.torch.save_file(factors, folder / WEIGHTS)
    return folder


def test_the_stored_sample_of_version_1_still_serves(tiny_model, sample):
    expected = adapted(tiny_model, sample).probabilities(REQUEST, questions_first=True, version=1)
    with serve(tiny_model, sample) as server:
        assert probabilities(ask(server, REQUEST, "--consistency=exact")) == pytest.approx(
            expected, abs=1e-4
        )
        assert (
            ask(server, REQUEST, "--strategy=diffusion_canvas")["answers"].keys()
            == REQUEST["questions"].keys()
        )


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("canvass.json", {"revision": "abc"}, "made for the model tiny-qwen3 at revision abc"),
        ("canvass.json", {"format_version": 2}, "format version 2"),
        ("adapter_config.json", {"use_dora": True}, "use_dora is not supported"),
        ("adapter_config.json", {"init_lora_weights": "pissa_niter_4"}, "changes the base model"),
        ("adapter_config.json", {"init_lora_weights": "olora"}, "changes the base model"),
        ("adapter_config.json", {"use_next_years_trick": True}, "use_next_years_trick is not"),
        (
            WEIGHTS,
            {
                "base_model.model.model.layers.0.mlp.up_proj.lora_A.weight": torch.full(
                    (2, 72), torch.nan
                )
            },
            "holds NaN or infinity",
        ),
        ("adapter_config.json", {"peft_type": "IA3"}, "only LoRA adapters"),
        (
            WEIGHTS,
            {"base_model.model.lm_head.weight": torch.ones(2)},
            "lm_head.weight is not one of a pair",
        ),
        (
            WEIGHTS,
            {"base_model.model.model.layers.0.mlp.up_proj.lora_A.weight": torch.ones(2, 9)},
            "(lora_A) has shape [2, 9]",
        ),
    ],
)
def test_an_adapter_that_does_not_fit_is_refused(tiny_model, sample, file, change, message):
    if file == WEIGHTS:
        safetensors.torch.save_file(
            safetensors.torch.load((sample / file).read_bytes()) | change, sample / file
        )
    else:
        (sample / file).write_text(json.dumps(json.loads((sample / file).read_text()) | change))
    assert_fails(
        canvass(
            "ask",
            "--state=s",
            "--yes-no=So?",
            f"--model={tiny_model}",
            f"--adapter={sample}",
            "--dtype=bf16",
        ),
        message,
    )


def test_cases_that_teach_nothing_are_refused(tmp_path):
    one = cases.make(1, seed=0)
    for few, message in ((one, "too few cases"), (one * 5, "single class")):
        assert_fails(
            canvass("tune", cases.write(tmp_path / "few.jsonl", few), "-o", tmp_path / "out"),
            message,
        )
