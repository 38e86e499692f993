"""Tiny random checkpoints saved by `transformers`, and real files from the hub."""

import copy
from pathlib import Path

import huggingface_hub
import pytest
import torch
import transformers

from tests.support.chat import START_TOKENS, train_tokenizer
from tests.support.variants import SIZES, VARIANTS

SMALLEST_REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MAX_POSITIONS = SIZES["max_position_embeddings"]


def auto_class(config):
    if "text_config" in config.sub_configs:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def load(folder):
    config = transformers.AutoConfig.from_pretrained(folder)
    return auto_class(config).from_pretrained(folder, dtype=torch.float32)


def randomise(model):
    """Norms, biases and scalars too: their initial 1 and 0 would hide mistakes."""
    for name, tensor in model.state_dict().items():
        if "A_log" in name:  # From heads that remember a whole prompt to heads that soon forget.
            tensor.copy_(torch.linspace(-6, 1, len(tensor)))
        elif "conv1d" in name:
            tensor.normal_(0, 0.5)
        elif tensor.is_floating_point():
            tensor.normal_(tensor.mean().round().item() if tensor.dim() == 1 else 0, 0.15)


def make_tiny(name, folder, **save_options):
    variant = VARIANTS[name]
    settings = copy.deepcopy(SIZES | variant.settings)
    config = transformers.AutoConfig.for_model(variant.model_type, **settings)
    if variant.wrapper:
        settings = copy.deepcopy(variant.wrapper_settings)
        config = transformers.AutoConfig.for_model(variant.wrapper, text_config=config, **settings)
    torch.manual_seed(0)
    model = auto_class(config).from_config(config)
    randomise(model)
    model.to(variant.stored).save_pretrained(folder, **save_options)
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=train_tokenizer(variant.tokenizer),
        chat_template=variant.template,
        bos_token=START_TOKENS.get(variant.tokenizer),
    ).save_pretrained(folder)
    return folder


def download(model, *files):
    """The folder with these files of a real model. Skips the test if they cannot be had."""
    try:
        return [Path(huggingface_hub.hf_hub_download(model, file)) for file in files][0].parent
    except (OSError, huggingface_hub.errors.HfHubHTTPError) as error:
        pytest.skip(f"{model} does not download here: {type(error).__name__}")


def download_all(model):
    """As download(), with the configuration, tokenizer, chat template and weights."""
    download(model, "config.json")
    patterns = ["*.json", "*.jinja", "*.safetensors", "merges.txt"]
    return Path(huggingface_hub.snapshot_download(model, allow_patterns=patterns))
