"""Each takes a matrix, and gives the tensors that its makers' library stores and what they mean."""

import functools
from types import SimpleNamespace

import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import QuantizationScheme, preset_name_to_scheme
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from transformers import FineGrainedFP8Config
from transformers.integrations.finegrained_fp8 import Fp8Quantize

from tests.support import published

GROUP = 32


def fp8_blocks(weight):
    config = {"quant_method": "fp8", "weight_block_size": [GROUP, GROUP]}
    # Its quantiser takes only whole blocks, and published models cut the last one short.
    padded = torch.nn.functional.pad(weight, (0, 0, 0, -len(weight) % GROUP))
    owner = SimpleNamespace(quantization_config=FineGrainedFP8Config(**config))
    stored = Fp8Quantize(owner)._quantize_one(".weight", padded)
    codes, scales = stored[".weight"][: len(weight)], stored[".weight_scale_inv"]
    spread = scales.repeat_interleave(GROUP, 0).repeat_interleave(GROUP, 1)[: len(weight)]
    return config, {"weight": codes, "weight_scale_inv": scales}, codes.float() * spread


def compressed(preset, storage, weight, **changes):
    arguments = preset_name_to_scheme(preset, ["Linear"]).weights.model_dump() | changes
    scheme = QuantizationScheme(targets=["Linear"], weights=arguments)
    rule = scheme.weights
    rows, columns = rule.block_structure or (1, rule.group_size or weight.shape[1])
    if rule.strategy == "tensor":
        rows = len(weight)
    blocks = weight.unflatten(0, (-1, rows)).unflatten(2, (-1, columns))
    tensors = {"weight": weight}
    if rule.strategy == "tensor_group":
        tensors["weight_global_scale"] = generate_gparam(weight.min(), weight.max())
    tensors["weight_scale"], tensors["weight_zero_point"] = calculate_qparams(
        blocks.amin((1, 3)), blocks.amax((1, 3)), rule, tensors.get("weight_global_scale")
    )
    compressor = BaseCompressor.get_value_from_registry(storage)
    stored = compressor.compress(tensors, scheme)
    config = {
        "quant_method": "compressed-tensors",
        "format": storage,
        "config_groups": {"group_0": scheme.model_dump(mode="json")},
    }
    return config, stored, compressor.decompress(stored, scheme)["weight"]


def nvidia_nvfp4(weight):
    base = "modelopt.torch.quantization"
    tools = {
        "reduce_amax": lambda x: x.abs().max(),
        "reduce_block_amax": lambda x, block_sizes: x.abs().unflatten(-1, (-1, 16)).amax(-1),
        "fsdp2_aware_weight_update": None,
        "patch_fsdp_mp_dtypes": None,
        "reduce_block_padding": lambda x, block_sizes: x,
    }
    stand_ins = {f"{base}.utils": tools, f"{base}.backends.utils": {"fp4_compatible": bool}}
    published.load(f"{base}.utils.numeric_utils")
    kind = published.load(f"{base}.qtensor.nvfp4_tensor", stand_ins).NVFP4QTensor
    packed, scales, second = kind.quantize(weight, 16)
    return (
        {"quant_method": "modelopt", "quant_algo": "NVFP4"},
        {"weight": packed._quantized_data, "weight_scale": scales, "weight_scale_2": second},
        packed.dequantize(scale=scales, double_scale=second, block_sizes={-1: 16}),
    )


def on_a_grid(weight, bits, groups):
    """A layer with the weight rounded, and the scales and zero points. All are exact in f16."""
    shape = len(weight), weight.shape[1] // GROUP
    scales = torch.randint(4, 8, shape) / 2 ** (bits + 3)
    zeros = torch.randint(2 ** (bits - 1) - 1, 2 ** (bits - 1) + 1, shape).float()
    codes = (weight / scales[:, groups] + zeros[:, groups]).round().clamp(0, 2**bits - 1)
    linear = torch.nn.Linear(weight.shape[1], len(weight), bias=False)
    linear.weight.data = (codes - zeros[:, groups]) * scales[:, groups]
    return linear, scales, zeros


def awq(weight):
    stand_ins = {
        "awq.utils.module": {"try_import": lambda _: (None, "")},
        "awq.utils.utils": {"get_best_device": lambda: "cpu"},
    }
    dequantise = published.load("awq.utils.packing_utils").dequantize_gemm
    kind = published.load("awq.modules.linear.gemm", stand_ins).WQLinear_GEMM
    linear, scales, zeros = on_a_grid(weight, 4, torch.arange(weight.shape[1]) // GROUP)
    layer = kind.from_linear(linear, 4, GROUP, scales=scales.T, zeros=zeros.T)
    config = {"quant_method": "awq", "bits": 4, "group_size": GROUP, "version": "GEMM"}
    return (
        config,
        layer.state_dict(),
        dequantise(layer.qweight, layer.qzeros, layer.scales, 4, GROUP).T,
    )


def gptq(bits, weight):
    outputs, inputs = weight.shape
    groups = torch.randperm(inputs).int() // GROUP
    kind = published.load("auto_gptq.nn_modules.qlinear.qlinear_cuda").QuantLinear
    layer = kind(bits, GROUP, inputs, outputs, bias=False)
    layer.pack(*on_a_grid(weight, bits, groups), groups)
    config = {"quant_method": "gptq", "bits": bits, "group_size": GROUP, "desc_act": True}
    return config, layer.state_dict(), layer(torch.eye(inputs)).T


def preset(name, storage, **changes):
    return functools.partial(compressed, name, storage, **changes)


QUANTISERS = {
    "fp8 by block": fp8_blocks,
    "fp8 by channel": preset("FP8_DYNAMIC", "float-quantized"),
    "fp8 by tensor": preset("FP8", "float-quantized"),
    "compressed fp8 by block": preset("FP8_BLOCK", "float-quantized", block_structure=[16, 32]),
    "compressed int8": preset("W8A8", "int-quantized"),
    "compressed int4": preset("W4A16", "pack-quantized", group_size=GROUP),
    "compressed int4 with zeros": preset("W4A16_ASYM", "pack-quantized", group_size=GROUP),
    "compressed int3": preset("W3A16", "pack-quantized", group_size=GROUP),
    "compressed nvfp4": preset("NVFP4A16", "nvfp4-pack-quantized"),
    "nvidia nvfp4": nvidia_nvfp4,
    "awq": awq,
    **{f"gptq of {bits} bits": functools.partial(gptq, bits) for bits in (2, 3, 4, 8)},
}
