"""TypeSafe's official Python SDK, with nothing changed but its base URL."""

import re
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
import typesafe_sdk as sdk

from tests.support.client import ask, eventually, frozen, metric
from tests.support.processes import run_server

SO = {"q": sdk.Noul(instructions="Is it so?")}
ONCE = sdk.RetryPolicy(max_retries=0)


@pytest.fixture(scope="module")
def client(server):
    with sdk.TypeSafeClient(base_url=server.url, api_key="any") as opened:
        yield opened


def test_all_three_types(client, server):
    state = {"subject": "Charged twice", "items": [1, 2]}
    questions = {
        "hot": {"type": "noul", "instructions": "Angry?", "criteria": {"true": "Shouts"}},
        "act": {"type": "choice", "criteria": {"send": "Send someone", "wait": None}},
        "risk": {"type": "score", "instructions": "Risk", "criteria": ["none", {"a": 1}, "high"]},
    }
    reply = client.system_one(state, questions)
    expected = ask(server, {"state": state, "questions": questions})
    hot, act, risk = expected["answers"].values()
    assert reply.answers["hot"].noul == pytest.approx(hot["noul"], abs=1e-4)
    assert reply.answers["act"].choice == act["choice"]
    assert reply.answers["act"].probabilities == pytest.approx(act["probabilities"], abs=1e-4)
    assert reply.answers["risk"].score == pytest.approx(risk["score"], abs=1e-4)
    assert reply.answers["risk"].legend[1] == {"a": 1}
    assert (reply.model, reply.usage.input_tokens) == (
        "tiny-qwen3",
        expected["usage"]["input_tokens"],
    )
    assert re.fullmatch("req_[0-9a-f]{32}", reply.request_id)
    assert reply.request_id in server.log()


def test_a_long_body_arrives_compressed_and_reads_the_same(server):
    encodings = []
    hooks = {"request": [lambda request: encodings.append(request.headers.get("content-encoding"))]}
    state = "The parcel is late again. " * 60
    with sdk.TypeSafeClient(
        base_url=server.url, api_key="any", http_client=httpx2.Client(event_hooks=hooks)
    ) as watched:
        p = watched.system_one(state, SO).answers["q"].noul
    assert encodings == ["zstd"]
    plain = ask(
        server, {"state": state, "questions": {"q": {"type": "noul", "instructions": "Is it so?"}}}
    )
    assert p == pytest.approx(plain["answers"]["q"]["noul"], abs=1e-4)


def test_255_options(client):
    names = [f"option {i}" for i in range(255)]
    answer = client.system_one("s", {"q": sdk.Choice(criteria=dict.fromkeys(names))}).answers["q"]
    assert list(answer.probabilities) == names
    assert sum(answer.probabilities.values()) == pytest.approx(1, abs=1e-9)


def test_300_questions(client):
    questions = {f"q{i}": sdk.Noul(instructions=f"Is {i} prime?") for i in range(300)}
    answers = client.system_one("s", questions).answers
    assert list(answers) == list(questions)
    alone = client.system_one("s", {"q": questions["q271"]}).answers["q"]
    assert answers["q271"].noul == pytest.approx(alone.noul, abs=1e-4)


def test_models(client):
    assert [model.name for model in client.models.list().models] == ["tiny-qwen3", "jev-latest"]
    for name in ("tiny-qwen3", "jev-preview", "jev-1.13.0"):
        assert client.system_one("s", SO, model=name).model == "tiny-qwen3"


def test_bad_request(client):
    with pytest.raises(sdk.TypeSafeBadRequestError, match="this server has tiny-qwen3"):
        client.system_one("s", SO, model="other")
    with pytest.raises(sdk.TypeSafeBadRequestError) as error:
        client.system_one("1" * 5000, SO)
    assert error.value.body["detail"]["error_type"] == "max_tokens_exceeded"


def test_unprocessable_entity(client):
    wide = {"type": "choice", "criteria": dict.fromkeys(map(str, range(256)))}
    with pytest.raises(
        sdk.TypeSafeUnprocessableEntityError, match="questions.q.choice.criteria: .*256 options"
    ):
        client.system_one("s", {"q": wide})


def test_not_found(server):
    with (
        sdk.TypeSafeClient(base_url=f"{server.url}/v1", api_key="any") as misled,
        pytest.raises(sdk.TypeSafeNotFoundError) as error,
    ):
        misled.system_one("s", SO)
    assert error.value.request_id.startswith("req_")


def test_authentication_and_permission(tiny_model, tmp_path):
    (tmp_path / "keys").write_text("right\n")
    with run_server(f"--model={tiny_model}", f"--api-keys={tmp_path / 'keys'}") as server:

        def call(key, **options):
            with sdk.TypeSafeClient(base_url=server.url, api_key=key, **options) as client:
                return client.system_one("s", SO)

        assert 0 < call("right").answers["q"].noul < 1
        with pytest.raises(sdk.TypeSafeAuthenticationError):
            call("wrong")
        # The SDK always sends a key; a proxy may drop it.
        hooks = {"request": [lambda request: request.headers.pop("authorization")]}
        with pytest.raises(sdk.TypeSafePermissionDeniedError):
            call("right", http_client=httpx2.Client(event_hooks=hooks))


def test_rate_limit_timeout_server_and_connection_errors(tiny_model):
    flags = [f"--model={tiny_model}", "--max-queued-requests=1", "--worker-timeout=5"]
    flags += ["--max-queue-wait=0"]
    with (
        run_server(*flags) as server,
        sdk.TypeSafeClient(base_url=server.url, api_key="any", retry=ONCE) as client,
    ):
        with frozen(*server.children("worker")), ThreadPoolExecutor() as pool:
            first = pool.submit(client.system_one, "s", SO, timeout=2)
            eventually(lambda: metric(server, "queue_requests") == 1)
            with pytest.raises(sdk.TypeSafeRateLimitError) as error:
                client.system_one("s", SO)
            assert error.value.retry_after_ms >= 10
            with pytest.raises(sdk.TypeSafeAPITimeoutError):
                first.result()
            eventually(lambda: metric(server, "worker_up") == 0)
            assert metric(server, "queue_requests") == 0  # Its hanging up cancelled it.
            with pytest.raises(sdk.TypeSafeInternalServerError, match="503 no worker is ready"):
                client.system_one("s", SO)
        server.process.terminate()
        server.process.wait(60)
        with pytest.raises(sdk.TypeSafeAPIConnectionError):
            client.system_one("s", SO)
