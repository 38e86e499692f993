"""Each diffusion family against `transformers`, given the same mask and positions."""

import json
import random
import statistics

import pytest
import torch
import transformers

from tests.oracle import denoising
from tests.oracle.reference import Reference, fenced, wording
from tests.oracle.test_families import LABELS, trees
from tests.oracle.test_probabilities import REQUEST
from tests.support import diffusion, models
from tests.support.client import ask, generate, probabilities, probe
from tests.support.processes import run_server

each_family = pytest.mark.parametrize("name", diffusion.NAMES)


def engine_error(denoiser, trees, expected, **settings):
    """The largest, over both sets of kernels and two pass sizes. `expected` is [labels, draws]."""
    runs = [
        {"dtype": "f32", "plain": plain, "pass_tokens": size, "trees": trees} | settings
        for plain in (False, True)
        for size in (1024, 29)
    ]
    own = {"diffusion": denoiser.attention} | ({"mask": denoiser.mask} if denoiser.mask else {})
    results = probe("engine", denoiser.folder, [run | own for run in runs])
    actual = torch.tensor([[tree["logits"] for tree in run] for run in results])
    error = (actual - expected.view(len(trees), -1)).abs().max().item()
    print(f"largest error: {error:.1e}, in logits of about {expected.std():.1f}")
    return error


@each_family
def test_isolated_canvas_logits(name, denoiser_named):
    denoiser = denoiser_named(name)
    asked = trees() if denoiser.mask else [tree[:5] for tree in trees()[1:]]
    expected = []
    for tree in asked:
        prompts = [state := tree[0]["tokens"]]
        for node in tree[1:]:
            prompts.append(prompts[node["parent"]] + node["tokens"])
            draws = denoising.draws_of(denoiser)
            each = [denoising.isolated(denoiser, len(state), prompts[-1], LABELS, d) for d in draws]
            expected.append(torch.stack(each, 1))
    assert engine_error(denoiser, asked, torch.cat(expected), strategy="diffusion_canvas") < 1e-4


@each_family
@pytest.mark.parametrize("steps", [1, 3])
def test_joint_canvas_logits(name, steps, denoiser_named):
    """The lines fill several canvases, and one is longer than any block."""
    denoiser, generator = denoiser_named(name), random.Random(0)
    prompt = generator.choices(range(1000), k=75)
    lines = [
        (generator.choices(range(1000), k=size), generator.sample(range(1000), 3))
        for size in (1, 1, 2, 4, 3, 5, 2, 1, 3, 35, 2, 1)
    ]
    tree = [{"parent": -1, "tokens": prompt, "labels": []}]
    tree += [{"parent": i, "tokens": t, "labels": labels} for i, (t, labels) in enumerate(lines)]
    draws = denoising.draws_of(denoiser)
    each = [torch.cat(denoising.joint(denoiser, prompt, lines, d, steps)) for d in draws]
    expected = torch.stack(each, 1).repeat(2, 1)
    settings = {"strategy": "diffusion_canvas/joint", "steps": steps}
    assert engine_error(denoiser, [tree, tree], expected, **settings) < 1e-4


class CanvasReference(Reference):
    """Under one draw of the noise."""

    def __init__(self, denoiser, draw):
        self.denoiser, self.draw, self.tokenizer = denoiser, draw, denoiser.tokenizer

    def prompt(self, message):
        thought = "<|channel>thought\n<channel|>" if self.denoiser.mask is None else ""
        return super().prompt(message) + thought

    def label_logits(self, prompt, labels):
        whole = self.prompt(fenced(REQUEST["state"]).removesuffix('"""') + "\0")
        state = len(self.encode(whole.split("\0")[0]))
        return denoising.isolated(self.denoiser, state, prompt, labels, self.draw)

    def line(self, number, question):
        """A question's text, the tokens before its slot, and (outcome, token) for each label."""
        lines, _, _, spellings = wording(question, version=1)  # Later ones have the same lines.
        if question["type"] == "choice":
            letters = dict(zip(spellings, "ABCDEFGH", strict=False))
            lines[1 : 1 + len(letters)] = [
                f"{letter}) {line[2:]}"
                for letter, line in zip(letters.values(), lines[1:], strict=False)
            ]
            lines[-1] = "Answer with the letter of one option."
            spellings = {name: [letter] for name, letter in letters.items()}
        lead = self.encode(f"{'\n' * (number > 1)}{number}:")
        space = " " * all(
            len(self.encode(f" {s}")) == 1 for each in spellings.values() for s in each
        )
        labels = [(o, self.encode(space + s)[0]) for o, each in spellings.items() for s in each]
        return f"{number}. " + "\n".join(lines), lead + self.encode(" " * (not space)), labels

    def joint_probabilities(self, layout, steps):
        lines = [self.line(i + 1, q) for i, q in enumerate(REQUEST["questions"].values())]
        parts = [
            "\n".join(["Questions:", *(line[0] for line in lines)]),
            fenced(REQUEST["state"]),
        ][:: -1 if layout == "state_first" else 1]
        ending = "Answer each question about the text, one a line, after its number."
        prompt = self.encode(self.prompt("\n\n".join([*parts, ending])))
        slots = [(lead, [token for _, token in labels]) for _, lead, labels in lines]
        logits = denoising.joint(self.denoiser, prompt, slots, self.draw, steps)
        result = {}
        for name, (_, _, labels), own in zip(REQUEST["questions"], lines, logits, strict=True):
            for (outcome, _), p in zip(labels, own.softmax(0).tolist(), strict=True):
                result[name, outcome] = result.get((name, outcome), 0) + p
        return {key: p for key, p in result.items() if key[1] != "no"}


def assert_is_mean_of(reply, draws):
    mean = {key: statistics.mean(draw[key] for draw in draws) for key in draws[0]}
    assert probabilities(reply) == pytest.approx(mean, abs=1e-4)
    for name, answer in reply["answers"].items():
        if len(draws) == 1:
            assert "x_standard_error" not in answer
            continue
        spreads = [statistics.stdev(draw[key] for draw in draws) for key in mean if key[0] == name]
        error = max(spreads) / len(draws) ** 0.5
        assert answer["x_standard_error"] == pytest.approx(error, abs=1e-4)


@each_family
def test_answers(name, denoiser_named, diffusion_server):
    denoiser, server = denoiser_named(name), diffusion_server(name)
    references = [CanvasReference(denoiser, draw) for draw in denoising.draws_of(denoiser)]
    reply = ask(server, REQUEST, "--strategy=diffusion_canvas")
    assert reply["x_trace"]["consistency"] == ("isolated" if name == "nemotron" else "exact")
    assert_is_mean_of(reply, [each.probabilities(REQUEST) for each in references])
    for layout, steps in (("questions_first", 1), ("state_first", 4)):
        flags = ["--consistency=joint", f"--layout={layout}", f"--steps={steps}"]
        draws = [each.joint_probabilities(layout, steps) for each in references]
        assert_is_mean_of(ask(server, REQUEST, *flags), draws)


def test_nemotron_is_also_a_causal_model(denoiser_named, diffusion_server):
    denoiser, server = denoiser_named("nemotron"), diffusion_server("nemotron")
    reference = object.__new__(Reference)
    reference.model, reference.tokenizer = denoiser.model, denoiser.tokenizer
    assert_is_mean_of(
        ask(server, REQUEST, "--consistency=exact"), [reference.probabilities(REQUEST)]
    )
    assert generate(server, prompt="Hi", max_new_tokens=9)["tokens"] == reference.greedy("Hi", 9)


OPTIONS = [
    {},
    {"steps": 4},
    {"steps": 6, "neg_entropy": False},
    {"steps": 40, "block_length": 4},
    {"steps": 16, "block_length": 1},
    {"steps": 8, "temperature": 0.8, "seed": 5, "neg_entropy": False},
    {"steps": 8, "remasking": "random", "seed": 6, "neg_entropy": False},
    {"steps": 8, "remasking": "random", "temperature": 1.5, "seed": 2**63 + 1},
    {"threshold": 0.02, "neg_entropy": False},
    {"threshold": -6.45},
    {"steps": 4, "threshold": 0.9, "neg_entropy": False},  # It runs out of steps.
    {"steps": 8, "mask_id": 100},
    {"shift_logits": True},
    {"shift_logits": True, "block_length": 1},
    {"shift_logits": True, "threshold": 0.02, "neg_entropy": False, "temperature": 0.5, "seed": 1},
]


@each_family
def test_block_diffusion(name, denoiser_named, diffusion_server):
    denoiser, prompt = denoiser_named(name), list(range(200, 227))
    counts = set()
    for own in OPTIONS:
        if ("shift_logits" in own and name != "nemotron") or (
            "mask_id" in own and not denoiser.mask
        ):
            continue
        options = {
            "gen_length": 16,
            "block_length": 8,
            "steps": 16,
            "neg_entropy": True,
            "seed": 0,
        } | own
        reply = generate(diffusion_server(name), prompt_tokens=prompt, ignore_eos=True, **options)
        assert (reply["tokens"], reply["nfe"]) == denoising.generate(denoiser, prompt, options), own
        counts.add(reply["nfe"])
    print(sorted(counts))
    assert len(counts) >= 4


def test_a_position_where_the_model_writes_the_mask_stays_open(denoiser_named, diffusion_server):
    denoiser, prompt = denoiser_named("nemotron"), list(range(200, 227))
    options = {"gen_length": 8, "block_length": 8, "steps": 16, "neg_entropy": False}
    # Shifted, the first position is read from the prompt, whatever the mask is.
    options |= {"shift_logits": True, "mask_id": denoiser.logits(prompt, [])[-1].argmax().item()}
    reply = generate(diffusion_server("nemotron"), prompt_tokens=prompt, ignore_eos=True, **options)
    assert (reply["tokens"], reply["nfe"]) == denoising.generate(denoiser, prompt, options)
    assert (reply["tokens"][0], reply["nfe"]) == (options["mask_id"], 16)


@pytest.mark.parametrize(
    ("model", "block"),
    [
        ("dllm-hub/Qwen3-0.6B-diffusion-bd3lm-v0.1", 32),
        ("JetLM/SDAR-1.7B-Chat", 4),
    ],
)
def test_published_checkpoint(model, block):
    folder = models.download_all(model)
    settings = json.loads((folder / "config.json").read_text())
    config = transformers.Qwen3Config(
        **{k: v for k, v in settings.items() if k not in ("model_type", "auto_map")}
    )
    weights = transformers.Qwen3ForCausalLM.from_pretrained(
        folder, config=config, dtype=torch.float32
    )
    tokenizer = transformers.Qwen2Tokenizer.from_pretrained(folder)
    denoiser = diffusion.Denoiser(
        folder, weights, tokenizer, "block_causal", block, tokenizer.mask_token_id
    )
    with run_server(
        f"--model={model}", "--dtype=f32", "--diffusion=block_causal", f"--diffusion-block={block}"
    ) as server:
        assert_is_mean_of(
            ask(server, REQUEST), [CanvasReference(denoiser, 0).probabilities(REQUEST)]
        )
