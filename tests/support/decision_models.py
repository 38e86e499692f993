"""Tiny random decision checkpoints. Each can say how its reference reads a request."""

import json
import string
from types import SimpleNamespace

import peft
import tokenizers
import torch
import transformers

from tests.support import chat, models, published
from tests.support.variants import HYBRID, SIZES

KEV_TOKENS = ["<|fim_prefix|>", "<|fim_middle|>", "<|box_start|>", "<|box_end|>", "<|fim_suffix|>"]
CAPITALS = string.ascii_uppercase
CODES = [*CAPITALS, *(first + second for first in CAPITALS for second in CAPITALS)]


def make_tokenizer():
    """It has merges across each place where a format cuts its prompt, and it lacks some codes."""
    learner = chat.over_bytes("qwen3.5")
    text = 'Options:\n(A) a.\n(B) b"}\n\nQuestion: c?\nAnswer: (\n</state>\n\n किताब'
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=700,
        show_progress=False,
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
    )
    learner.train_from_iterator([text, "option level state the is " * 2], trainer)
    file = json.loads(learner.to_str())
    vocabulary, merges = file["model"]["vocab"], file["model"]["merges"]
    pairs = [("Ġ", letter) for letter in CAPITALS]
    pairs += [(lead + c[0], c[1]) for lead in ("Ġ", "") for c in CODES[26:400] if c[1] not in "QZ"]
    for pair in pairs:
        if "".join(pair) not in vocabulary:
            vocabulary["".join(pair)] = len(vocabulary)
            merges.append(pair)
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(file))
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>", "<|endoftext|>", *KEV_TOKENS])
    tokenizer.add_tokens(["<think>", "</think>"])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, chat_template=chat.THINKING, pad_token="<|endoftext|>"
    )


def outcome_names(question):
    """As a reply names them, with yes first."""
    if question["type"] == "noul":
        return ["yes", "no"]
    criteria = question["criteria"]
    return list(criteria) if question["type"] == "choice" else list(map(str, range(len(criteria))))


class Checkpoint:
    """`read` gives the tokens of each prompt of a request, and each question's probabilities."""

    def __init__(self, folder):
        self.folder = folder
        sizes = SIZES | HYBRID | {"max_position_embeddings": 16384, "tie_word_embeddings": True}
        # In the last layer alone, the mask would make no difference to the last token.
        sizes["layer_types"] = ["linear_attention", "full_attention"] * 2
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model("qwen3_5_text", **sizes)
        self.model = transformers.AutoModelForCausalLM.from_config(config).eval()
        models.randomise(self.model)
        self.model.save_pretrained(folder)
        self.tokenizer = make_tokenizer()
        self.tokenizer.save_pretrained(folder)

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False)

    def write(self, name, contents):
        (self.folder / name).write_text(json.dumps(contents))

    def read(self, request):
        prompts, answers = [], {}
        for name, question in request["questions"].items():
            with torch.no_grad():
                tokens, logits = self.read_one(request["state"], question)
            prompts.append(tokens)
            answers[name] = dict(
                zip(outcome_names(question), logits.softmax(0).tolist(), strict=True)
            )
        return prompts, answers


class H2o(Checkpoint):
    """The reference is mlx-decision's port of the makers' shim, which is not published on PyPI."""

    TEMPERATURES = {"choice": 0.75, "noul": 0.8, "score": 0.65}

    def __init__(self, folder):
        super().__init__(folder)
        self.port = published.load("mlx_decision.models.h2o.prompt")
        single = [code for code in CODES if len(self.encode(f" {code}")) == 1]
        self.labels = single[:26] + single[:25:-1][:229]
        prompt = {"system": " Decide. \n", "prefill": "Answer:", "default_instructions": "Which?"}
        self.settings = self.port.PromptSettings.from_config(prompt)
        config = {"labels": self.labels, "temperature": self.TEMPERATURES, "noul_floor": 0.801}
        self.write("serve_config.json", config | {"prompt": prompt})
        (folder / "h2o_lightning_shim.py").write_text("raise SystemExit('never run')")
        trained_with = chat.over_bytes("qwen").pre_tokenizer
        self.tokenizer.backend_tokenizer.pre_tokenizer = trained_with

    def read_one(self, state, question):
        kind = getattr(self.port, question["type"].title())
        typed = kind(**{key: value for key, value in question.items() if value is not None})
        record = self.port.render_state(state, compact=True)
        text, names = self.port.render(record, typed, self.labels, self.settings)
        tokens = self.encode(text)
        labels = [self.encode(f" {label}")[0] for label in self.labels[: len(names)]]
        logits = self.model(torch.tensor([tokens]), logits_to_keep=1).logits[0, -1, labels]
        return tokens, logits / self.TEMPERATURES[question["type"]]


class Decider(Checkpoint):
    """The reference is the makers' own package."""

    CONFIG = {"temperature": 1.4, "temperature_by_type": {"noul": 0.7, "score": 1.9}}

    def __init__(self, folder):
        super().__init__(folder)
        self.write("decider_config.json", self.CONFIG)
        self.reference = published.load("decider.infer").Decider(str(folder), device="cpu")

    def read(self, request):
        *_, rows = self.reference._system_one_items(request["state"], request["questions"])
        reply = self.reference.system_one(request["state"], request["questions"])
        answers = {
            name: answer.get("probabilities") or {"yes": answer["noul"]}
            for name, answer in reply["answers"].items()
        }
        return [row["ids"] for row in rows], answers


class ChatDecider(Decider):
    CONFIG = {
        "layout": "chat",
        "isolated_levels": True,
        "neutralize_none": False,
        "temperature_by_options": {"a": 2.0, "b": -0.4, "min": 0.6},
    }


class BaseLabs(Checkpoint):
    """The makers' code is not published on PyPI, so the reference follows their description."""

    SYSTEM = (
        "Apply the question to the state. Choose exactly one of the listed options. "
        "Respond with only its uppercase letter, with no explanation or reasoning."
    )
    DEFAULTS = {
        "choice": "Which option applies to the state?",
        "score": "Which level describes the state?",
        "noul": "Is the statement true, or is the answer to the question yes?",
    }
    causal = False

    def __init__(self, folder):
        super().__init__(folder)
        attention = {"full_attention": "block_bidirectional", "linear_attention": "causal"}
        overrides = {"modeling_overrides": {"attention": attention, "readout": "slot_lm"}}
        self.write("config.json", json.loads((folder / "config.json").read_text()) | overrides)
        self.write("readout.json", {})
        self.codes = [code for code in CODES if len(self.encode(code)) == 1]

    def word(self, question):
        def text(value):
            if isinstance(value, str | None):
                return (value or "").strip()
            return json.dumps(value, indent=2, ensure_ascii=False)

        kind, criteria = question["type"], question.get("criteria") or {}
        if kind == "noul":
            criteria = {
                "yes": criteria.get("true") or "the statement is true / the answer is yes",
                "no": criteria.get("false") or "the statement is false / the answer is no",
            }
        if kind == "score":
            criteria = {f"level {i}": level for i, level in enumerate(criteria)}
        codes = self.codes[: len(criteria)]
        lines = "".join(
            f"{code}. {name}{': ' * bool(text(value))}{text(value)}\n"
            for code, (name, value) in zip(codes, criteria.items(), strict=True)
        )
        return codes, (
            f"{'Rate the state' if kind == 'score' else 'Question'}: "
            f"{text(question.get('instructions')) or self.DEFAULTS[kind]}\n\nOptions:\n{lines}\n"
            f"Answer with one {'letter' if len(codes) <= 26 else 'label'}: {', '.join(codes)}."
        )

    def read_one(self, state, question):
        if not isinstance(state, str):
            state = json.dumps(state, indent=2, ensure_ascii=False)
        codes, asked = self.word(question)
        first = self.encode(
            f"<|im_start|>system\n{self.SYSTEM}<|im_end|>\n<|im_start|>user\n"
            f"<state>\n{state}\n</state>\n\n"
        )
        closing = "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"
        tokens = first + self.encode(asked + closing)
        mask = torch.zeros(1, 1, len(tokens), len(tokens))
        mask[..., : len(first), len(first) :] = -1e30

        def attend_by_blocks(_module, arguments, options):
            return arguments, options if self.causal else options | {"attention_mask": mask}

        hooks = [
            layer.self_attn.register_forward_pre_hook(attend_by_blocks, with_kwargs=True)
            for layer in self.model.model.layers
            if hasattr(layer, "self_attn")
        ]
        logits = self.model(torch.tensor([tokens]), logits_to_keep=1).logits[0, -1]
        for hook in hooks:
            hook.remove()
        return tokens, logits[[self.encode(code)[0] for code in codes]]


class Kev(Checkpoint):
    """An adapter and a head. The reference is SGLang's port, on a model that PEFT has adapted."""

    def __init__(self, folder):
        super().__init__(folder.with_name(f"{folder.name}-base"))
        base, self.folder = self.folder, folder
        self.kinds = {kind: type(kind, (SimpleNamespace,), {}) for kind in BaseLabs.DEFAULTS}
        protocol = {f"SystemOne{kind.title()}Question": c for kind, c in self.kinds.items()}
        stand_ins = {
            "sglang.srt.entrypoints.systemone.protocol": protocol
            | {"SystemOneQuestion": None, "SystemOneRequest": None},
            "sglang.srt.layers.pooler": {"EmbeddingPoolerOutput": SimpleNamespace},
            "sglang.srt.layers.joint_schema_head": {
                "QUESTION_TYPES": list(self.kinds),
                "LayoutQuestion": lambda _, q, o: SimpleNamespace(question_span=q, option_spans=o),
                "pack_decision_layout": lambda _, questions: questions,
                "parse_decision_layout": lambda questions, _: questions,
            },
        }
        self.port = published.load("sglang.srt.entrypoints.systemone.kev", stand_ins)
        self.settings = {"head_dim": 20, "temperature": 2.35, "base": str(base), "step": 1 << 40}
        pointer = published.load("sglang.srt.layers.pointer_head").PointerPooler
        self.head = pointer(SIZES["hidden_size"], self.settings)
        for tensor in self.head.state_dict().values():
            tensor.normal_(0, 0.3)
        targets = r".*\.(in_proj_(qkv|z|a|b)|out_proj|q_proj|down_proj)"
        lora = peft.LoraConfig(r=2, lora_alpha=4, target_modules=targets, init_lora_weights=False)
        self.body = peft.get_peft_model(self.model.model, lora).eval()
        self.body.save_pretrained(folder)
        self.save_head()

    def save_head(self, **changes):
        contents = self.settings | {"head": self.head.state_dict()} | changes
        torch.save(contents, self.folder / "head.pt")

    def read_one(self, state, question):
        fields = {"instructions": None, "criteria": None} | question
        if question["type"] == "noul" and fields["criteria"]:
            fields["criteria"] = SimpleNamespace(
                **{"true": None, "false": None} | fields["criteria"]
            )
        request = SimpleNamespace(
            state=state, questions={"": self.kinds[question["type"]](**fields)}
        )
        [(tokens, layout)] = self.port.encode_kev(self.tokenizer, request, 1 << 20)
        batch = SimpleNamespace(
            batch_size=1,
            decision_layouts=[layout],
            extend_seq_lens_cpu=[len(tokens)],
            extend_prefix_lens_cpu=None,
        )
        hidden = self.body(input_ids=torch.tensor([tokens])).last_hidden_state[0]
        [logits] = self.head(hidden, batch).embeddings
        return tokens, logits.flip(0) if question["type"] == "noul" else logits


FAMILIES = {
    "h2o": H2o,
    "decider": Decider,
    "decider-chat": ChatDecider,
    "base-labs": BaseLabs,
    "kev": Kev,
}
