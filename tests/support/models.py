"""Tiny random checkpoints saved by `transformers`, and real files from the hub."""

import copy
import os
from pathlib import Path

import huggingface_hub
import pytest
import torch
import transformers

from tests.support.chat import START_TOKENS, train_tokenizer
from tests.support.variants import SIZES, VARIANTS

SMALLEST_REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEFAULT_MODEL = "ibm-granite/granite-3.3-2b-instruct"
REAL_MODELS = [
    DEFAULT_MODEL,
    "ibm-granite/granite-3.1-1b-a400m-instruct",
    "HuggingFaceTB/SmolLM3-3B",
]
# CI can reach these. Any other is tested only where it happens to download.
MUST_DOWNLOAD = {SMALLEST_REAL_MODEL, *REAL_MODELS, "openai-community/gpt2"}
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
    """The folder with these files of a real model. If they cannot be had, the test is skipped;
    but in CI it fails for a model that should download."""
    try:
        return [Path(huggingface_hub.hf_hub_download(model, file)) for file in files][0].parent
    except (OSError, huggingface_hub.errors.HfHubHTTPError) as error:
        give_up = pytest.fail if os.environ.get("CI") and model in MUST_DOWNLOAD else pytest.skip
        give_up(f"{model} does not download here: {type(error).__name__}")


def download_all(model):
    """As download(), with the configuration, tokenizer, chat template and weights."""
    download(model, "config.json")
    patterns = ["*.json", "*.jinja", "*.safetensors", "merges.txt"]
    return Path(huggingface_hub.snapshot_download(model, allow_patterns=patterns))
