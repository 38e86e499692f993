"""The other ways of reading a question, against `transformers`."""

import pytest
import torch

from tests.oracle.reference import Reference
from tests.oracle.test_probabilities import REQUEST, largest_error
from tests.support import models
from tests.support.client import ask, assert_fails, canvass, connect, probabilities
from tests.support.processes import protocol, run_server

FIRST = {"x_options": {"layout": "questions_first"}}


@pytest.mark.parametrize("variant", ["qwen3", "qwen3.5"])
def test_questions_first_are_cached_for_other_states(variant, tmp_path):
    reference = Reference(models.make_tiny(variant, tmp_path))
    alone = {"questions": {"risk": REQUEST["questions"]["risk"] | {"instructions": "Peril"}}}
    with run_server(f"--model={tmp_path}", "--dtype=f32", "--threads=1") as server:
        for request in (REQUEST | FIRST, REQUEST | FIRST | alone):
            expected = reference.probabilities(request, questions_first=True)
            assert largest_error(server, expected, request) < 1e-4
            other = request | {"state": "Fine"}
            reply = ask(server, other)
            expected = reference.probabilities(other, questions_first=True)
            assert probabilities(reply) == pytest.approx(expected, abs=1e-4)
            prompts = [
                [reference.exchange(s, question, True)[0] for s in ("Fine", "{")]
                for question in request["questions"].values()
            ]
            shared = {
                tuple(a[: i + 1])
                for a, b in prompts
                for i in range(len(b))
                if a[: i + 1] == b[: i + 1]
            }
            assert reply["x_trace"]["cached_tokens"] == len(shared)


def test_rotations_are_averaged_and_their_disagreement_reported(server, tiny_model):
    reference = Reference(tiny_model)
    request = REQUEST | {"questions": {"act": REQUEST["questions"]["act"]}}
    each = [reference.probabilities(request, rotation=start) for start in (0, 2)]
    mean = {key: (each[0][key] + each[1][key]) / 2 for key in each[0]}
    reply = ask(server, request | {"x_options": {"rotations": 2}})
    assert probabilities(reply) == pytest.approx(mean, abs=1e-4)
    distance = sum(abs(each[0][key] - p) for key, p in mean.items()) / 2
    assert reply["answers"]["act"]["x_disagreement"] == pytest.approx(distance, abs=1e-4)
    assert distance > 1e-3
    with run_server(f"--model={tiny_model}", "--dtype=f32", "--rotations=2") as rotating:
        assert probabilities(ask(rotating, request)) == pytest.approx(mean, abs=1e-4)
        once = ask(rotating, request | {"x_options": {"rotations": 1}})
        assert probabilities(once) == pytest.approx(each[0], abs=1e-4)


@torch.no_grad()
def test_the_hidden_state_and_the_mass_on_the_labels(server, tiny_model):
    reference = Reference(tiny_model)
    prompt, labels = reference.exchange("Late", {"type": "score", "criteria": ["a", "b"]})
    output = reference.model(torch.tensor([prompt]), output_hidden_states=True)
    request = protocol("canvass/v1/canvass")[0].AnswerRequest(
        state={"text": "Late"},
        questions=[{"id": "q", "score": {"levels": [{"text": "a"}, {"text": "b"}]}}],
        options={"uncalibrated": True, "hidden_depth_percent": 67, "label_mass": True},
    )
    with connect(server) as stub:
        [answer] = stub.Answer(request).answers
    assert list(answer.hidden_state) == pytest.approx(
        output.hidden_states[2][0, -1].tolist(), abs=1e-4
    )
    mass = output.logits[0, -1].softmax(0)[[tokens[0] for _, tokens in labels]].sum()
    assert answer.label_mass == pytest.approx(float(mass), rel=1e-3)


def test_int8_without_vnni_does_not_saturate(tiny_model, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    with run_server(f"--model={tiny_model}", "--dtype=int8", "--threads=1") as server:
        assert largest_error(server, Reference(tiny_model).probabilities(REQUEST)) < 0.05


def test_int8_needs_the_tuned_kernels(tiny_model):
    flags = [f"--model={tiny_model}", "--dtype=int8", "--plain-kernels"]
    assert_fails(
        canvass("ask", "--state=s", "--yes-no=So?", *flags), "int8 needs the tuned kernels"
    )
