"""Tiny random diffusion checkpoints, in their publishers' layouts, and `transformers` to match."""

import copy
import json
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import tokenizers
import torch
import transformers

from tests.support import chat, models
from tests.support.variants import GEMMA, MINISTRAL_ROPE, SIZES, TIED, TOWER

NAMES = ["nemotron", "diffusion-gemma", "sdar", "bd3lm", "mdlm"]
GEMMA_TEXT = GEMMA | {
    "global_head_dim": 32,
    "num_global_key_value_heads": 1,
    "num_experts": 5,
    "top_k_experts": 2,
    "moe_intermediate_size": 20,
}


@dataclass
class Denoiser:
    folder: Path
    model: transformers.PreTrainedModel
    tokenizer: transformers.PreTrainedTokenizerFast
    attention: str
    block: int
    mask: int | None  # None if noise is random tokens.

    @property
    def flags(self):
        """Those that a worker needs, since the files of BD3LM and MDLM do not tell them apart."""
        told = [f"--diffusion={self.attention}"] * (self.folder.name in ("bd3lm", "mdlm"))
        return [f"--model={self.folder}", *told]

    @torch.no_grad()
    def logits(self, clean, canvas, previous=None, block=None):
        """From one run, at every position of both; a separate encoder gives zeros."""
        if self.mask is None:
            logits = self.model(
                input_ids=torch.tensor([clean]),
                decoder_input_ids=torch.tensor([canvas]),
                self_conditioning_logits=None if previous is None else previous[None, len(clean) :],
            ).logits[0]
            return torch.cat([torch.zeros(len(clean), logits.shape[1]), logits])
        # A token sees those whose group is not after its own.
        positions = torch.arange(len(clean + canvas))
        sizes = {"causal_prefix": 1, "block_causal": block or self.block}
        groups = positions // sizes.get(self.attention, len(positions))
        groups[len(clean) :] = len(positions)
        return self.model(
            torch.tensor([clean + canvas]),
            attention_mask=torch.where(groups <= groups[:, None], 0.0, -1e30)[None, None],
            position_ids=positions[None],
            use_cache=False,
        ).logits[0]


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def save(config, auto_class, folder, style="qwen", template=chat.THINKING, mask=None):
    torch.manual_seed(0)
    model = auto_class(config).eval()
    models.randomise(model)
    for name, tensor in model.state_dict().items():
        # At full strength each step multiplies rounding errors, even those of `transformers`.
        if "self_conditioning.down_proj" in name:
            tensor.mul_(0.05)
    model.save_pretrained(folder)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(chat.train_tokenizer(style).to_str()),
        chat_template=template,
        bos_token=chat.START_TOKENS.get(style),
        mask_token=mask,
    )
    tokenizer.save_pretrained(folder)
    return model, tokenizer


def configure(model_type, **settings):
    return transformers.AutoConfig.for_model(model_type, **copy.deepcopy(SIZES | settings))


def nemotron(folder):
    config = configure("ministral3", head_dim=32, rope_parameters=MINISTRAL_ROPE)
    model, tokenizer = save(config, transformers.Ministral3ForCausalLM, folder, mask="<SPECIAL>")
    tensors = {
        name.replace("model.", "encoder.").replace("lm_head", "diffusion_head"): tensor
        for name, tensor in model.state_dict().items()
    }
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    mask = tokenizer.mask_token_id
    own = {"model_type": "nemotron_labs_diffusion", "block_size": 16, "mask_token_id": mask}
    edit_json(folder / "config.json", **own)
    return Denoiser(folder, model, tokenizer, "causal_prefix", 16, mask)


def diffusion_gemma(folder):
    config = transformers.DiffusionGemmaConfig(
        text_config=configure("diffusion_gemma_text", **GEMMA_TEXT),
        vision_config=transformers.Gemma4VisionConfig(**TOWER, num_key_value_heads=2, head_dim=8),
        canvas_length=32,  # Longer than the window.
    )
    built = save(
        config, transformers.DiffusionGemmaForBlockDiffusion, folder, "gemma", chat.GEMMA4_SMALL
    )
    return Denoiser(folder, *built, "causal_prefix", 32, None)


def sdar(folder):
    """It has the files of a slow tokenizer, and its configuration gives no mask."""
    config = configure("qwen3", head_dim=32)
    model, tokenizer = save(config, transformers.Qwen3ForCausalLM, folder, mask="<|MASK|>")
    edit_json(folder / "config.json", model_type="sdar", block_size=4)
    tokenizer.backend_tokenizer.model.save(str(folder))
    added = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    (folder / "tokenizer.json").unlink()
    edit_json(
        folder / "tokenizer_config.json",
        tokenizer_class="Qwen2Tokenizer",
        added_tokens_decoder={token.pop("id"): token for token in added},
    )
    return Denoiser(folder, model, tokenizer, "block_causal", 4, tokenizer.mask_token_id)


def dllm(folder, base, attention):
    config = configure(base, head_dim=12, **TIED)
    built = save(config, transformers.AutoModelForCausalLM.from_config, folder, mask="<|mask|>")
    edit_json(folder / "config.json", model_type=f"a2d-{base}")
    return Denoiser(folder, *built, attention, 32, built[1].mask_token_id)


def make(name, folder):
    """Writes the model into a folder of that name inside `folder`."""
    folder /= name
    if name == "bd3lm":
        return dllm(folder, "qwen3", "block_causal")
    if name == "mdlm":
        return dllm(folder, "qwen2", "bidirectional")
    return {"nemotron": nemotron, "diffusion-gemma": diffusion_gemma, "sdar": sdar}[name](folder)
