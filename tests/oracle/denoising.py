"""Canvases and block diffusion as the manual describes them, with a whole run for each step."""

import numpy as np
import torch

from tests.support.variants import SIZES

VOCABULARY = SIZES["vocab_size"]
SAMPLING, REMASKING, RANDOM_TOKENS = range(3)


def random_bits(*path):
    """SplitMix64 along a path of indices that begins with the seed. The last may be an array."""
    key = np.zeros(1, np.uint64)
    for index in path:
        key = key + np.asarray(index, np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            key = (key ^ (key >> np.uint64(shift))) * np.uint64(factor)
        key ^= key >> np.uint64(31)
    return key


def uniform(*path):
    return torch.from_numpy(((random_bits(*path) >> np.uint64(12)) + 0.5) / 2.0**52)


def draws_of(denoiser):
    return range(4 if denoiser.mask is None else 1)


def denoise(denoiser, clean, canvas, slots, draw, steps=1):
    """The label logits of each slot, {offset: labels}. `canvas` has None for noise."""
    canvas, waiting, settled, logits = list(canvas), list(slots), {}, None
    for step, share in enumerate(np.array_split(range(len(slots)), min(steps, len(slots)))):
        noise = random_bits(0, draw, step, range(len(canvas))) % VOCABULARY
        fillers = noise.tolist() if denoiser.mask is None else [denoiser.mask] * len(canvas)
        noised = [f if token is None else token for token, f in zip(canvas, fillers, strict=True)]
        logits = denoiser.logits(clean, noised, logits)
        read = {offset: logits[len(clean) + offset, slots[offset]] for offset in waiting}
        waiting.sort(key=lambda offset, read=read: -read[offset].softmax(0).max())
        for offset in waiting[: len(share)]:
            settled[offset] = read[offset]
            canvas[offset] = slots[offset][read[offset].argmax()]
        del waiting[: len(share)]
    return [settled[offset] for offset in slots]


def padded(denoiser, canvas):
    size = len(canvas) + 2
    if denoiser.attention == "block_causal":
        size = denoiser.block
    elif denoiser.attention == "causal_prefix":
        size = min(size, denoiser.block)
    return canvas + [None] * (size - len(canvas))


def isolated(denoiser, state_length, prompt, labels, draw):
    """The logits of the labels in a slot after `prompt`."""
    clean = {
        "causal_prefix": len(prompt) - 1,
        "block_causal": len(prompt) // denoiser.block * denoiser.block,
        "bidirectional": state_length,
    }[denoiser.attention]
    canvas = padded(denoiser, [*prompt[clean:], None])
    return denoise(denoiser, prompt[:clean], canvas, {len(prompt) - clean: labels}, draw)[0]


def joint(denoiser, prompt, lines, draw, steps):
    """The logits of each line's labels. A line is (tokens before its slot, labels)."""
    lines, found = list(lines), []
    while lines:
        slot = len(prompt) + len(lines[0][0])
        clean = {
            "causal_prefix": max(len(prompt), slot + 1 - denoiser.block),
            "block_causal": slot // denoiser.block * denoiser.block,
            "bidirectional": 0,
        }[denoiser.attention]
        end = float("inf") if denoiser.attention == "bidirectional" else clean + denoiser.block
        text, slots = list(prompt), {}
        while lines and len(text) + len(lines[0][0]) < end:
            lead, labels = lines.pop(0)
            text += [*lead, None]
            slots[len(text) - 1 - clean] = labels
        found += denoise(denoiser, text[:clean], padded(denoiser, text[clean:]), slots, draw, steps)
    return found


def propose(logits, position, nfe, options):
    """A token for one position, and the confidence that ranks it."""
    seed, temperature = options.get("seed", 0), options.get("temperature", 0)
    scores = logits.double()
    if temperature:
        noise = uniform(seed, SAMPLING, nfe, position, range(VOCABULARY))
        scores = scores.exp() / (-noise.log()) ** temperature
    token, p = scores.argmax().item(), logits.softmax(0)
    if options["neg_entropy"]:
        return token, (p * (p + 1e-10).log()).sum().item()
    if options.get("remasking") == "random":
        return token, uniform(seed, REMASKING, nfe, position).item()
    return token, p[token].item()


def generate(denoiser, prompt, options):
    """The tokens and forward evaluations of block diffusion."""
    length, block = options["gen_length"], options["block_length"]
    steps, threshold = options["steps"] // (length // block), options.get("threshold")
    mask = options.get("mask_id", denoiser.mask)
    text, nfe, start = prompt + [mask] * (length + block), 0, len(prompt)
    while start < len(prompt) + length:
        clean = start // block * block if denoiser.attention == "block_causal" else start
        end = seen = clean + block
        if denoiser.attention == "bidirectional":
            clean, seen = 0, len(prompt) + length
        logits = None
        for step, share in enumerate(np.array_split(range(start, end), steps)):
            if not (masked := [i for i in range(start, end) if text[i] == mask]):
                break
            noise = (
                random_bits(options.get("seed", 0), RANDOM_TOKENS, nfe, range(seen)) % VOCABULARY
            )
            canvas = [int(noise[i]) if text[i] is None else text[i] for i in range(clean, seen)]
            logits = denoiser.logits(text[:clean], canvas, logits, block)
            shift = options.get("shift_logits", False)
            proposals = {i: propose(logits[i - shift], i, nfe, options) for i in masked}
            masked.sort(key=lambda i, proposals=proposals: -proposals[i][1])
            chosen = masked[: len(share)]
            if threshold is not None:
                chosen = masked[:1] + [i for i in masked if proposals[i][1] >= threshold]
            for i in masked if mask is None and step == steps - 1 else chosen:
                text[i] = proposals[i][0]
            nfe += 1
        start = end
    return text[len(prompt) :][:length], nfe
