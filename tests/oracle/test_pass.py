"""The parts of the tree pass that answers do not use, against `transformers`."""

import pytest
import torch

from tests.oracle.reference import Reference
from tests.support import models
from tests.support.client import probe


@torch.no_grad()
def test_a_bidirectional_branch_with_all_logits_and_hidden_states(tiny_model):
    state, sibling, canvas = [5, 6, 7, 8], [20, 21], [9, 10, 11]
    silent = {"bidirectional": False, "read": [], "layers": []}
    read = {"bidirectional": True, "read": [0, 2], "layers": [0, 2, 3]}
    segments = [
        {"tokens": state, "parent": -1, **silent},
        {"tokens": sibling, "parent": 0, **silent},
        {"tokens": canvas, "parent": 0, **read},
    ]
    [actual] = probe("pass", tiny_model, [segments])

    model = Reference(tiny_model).model
    last = []
    model.model.layers[-1].register_forward_hook(lambda _layer, _input, output: last.append(output))
    sees = torch.ones(7, 7).tril().bool()
    sees[4:, 4:] = True
    output = model(
        torch.tensor([state + canvas]),
        attention_mask=torch.where(sees, 0.0, -1e30)[None, None],
        output_hidden_states=True,
    )
    sources = [output.logits, output.hidden_states[0], output.hidden_states[2], last[0]]
    expected = [source[0, row] for row in (4, 6) for source in sources]
    for ours, theirs in zip(actual, expected, strict=True):
        torch.testing.assert_close(torch.tensor(ours), theirs, atol=1e-4, rtol=1e-4)


def test_sparse_attention_refuses_a_bidirectional_segment(tmp_path):
    segment = {"tokens": [5, 6], "parent": -1, "bidirectional": True, "read": [0], "layers": []}
    with pytest.raises(AssertionError, match="cannot read a segment in both directions"):
        probe("pass", models.make_tiny("qwen4", tmp_path), [[segment]])
