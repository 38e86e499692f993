"""Who may call a server, and what a key entitles its holder to."""

import contextlib
import stat

import grpc
import pytest

from tests.support.client import (
    assert_fails,
    canvass,
    connect,
    eventually,
    generate,
    http,
    metric,
    yes_no,
)
from tests.support.processes import run_scheduler, run_server, run_worker

BODY = {"state": "s", "questions": {"q": {"type": "noul", "instructions": "So?"}}}


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def status_with(server, headers):
    return http(f"{server.url}/v1/systemone", BODY, headers)[0]


@pytest.fixture(scope="module")
def worker(tiny_model):
    with run_worker(f"--model={tiny_model}", "--threads=1") as running:
        yield running


@pytest.fixture
def keyed(worker, tmp_path):
    """Starts a scheduler with that text as its key file."""
    with contextlib.ExitStack() as stack:

        def start(text):
            (tmp_path / "keys").write_text(text)
            flags = [f"--worker={worker.address}", f"--api-keys={tmp_path}/keys"]
            server = stack.enter_context(run_scheduler(*flags, "--metrics-listen=127.0.0.1:0"))
            server.metrics_url = server.announced("serving metrics on ")
            return server

        yield start


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "evil.example"},
        {"Host": "127.0.0.1.evil.example:8080", "Origin": "http://127.0.0.1.evil.example:8080"},
        {"Origin": "https://evil.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"},
    ],
)
def test_a_server_without_keys_refuses_other_sites(server, headers):
    for path, body in (("/v1/systemone", BODY), ("/v1/models", None), ("/metrics", None)):
        status, _, reply = http(server.url + path, body, headers)
        assert status == 403
        assert "--allow-origin" in reply["detail"]


@pytest.mark.parametrize("host", ["localhost:1", "LOCALHOST", "127.0.0.1:9", "[::1]:8080"])
def test_it_answers_to_the_names_of_loopback(server, host):
    assert status_with(server, {"Host": host, "Origin": f"http://{host}"}) == 200


def test_a_named_origin_may_call_and_may_stand_in_front(worker):
    origin = "https://app.example"
    with run_scheduler(f"--worker={worker.address}", f"--allow-origin={origin}/") as server:
        status, headers, _ = http(f"{server.url}/v1/systemone", BODY, {"Origin": origin})
        assert (status, headers["Access-Control-Allow-Origin"]) == (200, origin)
        assert status_with(server, {"Host": "app.example"}) == 200
        assert status_with(server, {"Origin": "https://app.example.org"}) == 403
    done = canvass("serve", "--allow-origin=app.example")
    assert (done.returncode, "SCHEME://HOST" in done.stderr) == (2, True)


def test_no_program_listens_beyond_loopback_unchecked(tiny_model, worker):
    remedy = "openssl rand -hex 24 > keys"
    flags = ["--host=0.0.0.0", "--port=0", "--model=/nowhere"]
    assert_fails(canvass("serve", *flags), remedy, "--no-auth")
    for start in (
        run_worker(f"--model={tiny_model}", "--listen=0.0.0.0:0"),
        run_scheduler(f"--worker={worker.address}", "--listen=0.0.0.0:0"),
    ):
        with pytest.raises(RuntimeError, match=remedy), start:
            pass
    with run_scheduler(f"--worker={worker.address}", "--listen=0.0.0.0:0", "--no-auth") as server:
        assert status_with(server, {"Host": "canvass.internal"}) == 200
        assert status_with(server, {"Origin": "https://evil.example"}) == 403


def test_a_made_key_is_private_and_outlasts_a_restart(tiny_model, tmp_path):
    path, keys = tmp_path / "cache" / "keys", set()
    for _ in range(2):
        with run_server(f"--model={tiny_model}", f"--api-keys={path}", "--make-key") as server:
            keys.add(key := path.read_text().strip())
            assert (status_with(server, bearer(key)), status_with(server, {})) == (200, 403)
            assert key not in server.log()
    assert (len(keys), len(key), stat.S_IMODE(path.stat().st_mode)) == (1, 48, 0o600)


@pytest.mark.parametrize("layout", ["LAYOUT_STATE_FIRST", "LAYOUT_QUESTIONS_FIRST"])
def test_without_keys_a_guess_at_a_state_learns_nothing_until_it_is_whole(server, layout):
    secret = "The card is 4929173650284417."
    with connect(server) as stub:

        def cached(state):
            reply = stub.Answer(yes_no(f"{layout[7]} {state}", options={"layout": layout}))
            return reply.trace.cached_tokens

        cached(secret)
        assert len({cached(secret[:end] + "x") for end in range(12, 28)}) == 1
        if layout == "LAYOUT_STATE_FIRST":
            assert cached(secret) > cached(secret[:-2]) + 10


def test_nor_does_a_guess_at_a_prompt(server):
    def cached(tokens):
        return generate(server, prompt_tokens=tokens, max_new_tokens=1)["trace"]["cached_tokens"]

    secret = list(range(700, 730))
    cached(secret)
    assert {cached([*secret[:end], 5]) for end in range(1, 30)} == {0}
    assert cached(secret) == 29


@pytest.mark.parametrize(
    ("edit", "working", "at_fault"),
    [
        ("# ann\n# bob\n", [], True),
        ("bob  # Ann has left\n", ["bob"], False),
        ("bob and more\neve weight=much\n", ["bob"], True),
        ("bob\ncafé\neve\n", ["bob", "eve"], True),
        (None, [], True),
    ],
)
def test_a_key_that_has_left_the_file_stops_working(keyed, tmp_path, edit, working, at_fault):
    server, path = keyed("ann\nbob\n"), tmp_path / "keys"

    def failed():
        return 'reload_failed{file="api_keys"} 1' in http(f"{server.metrics_url}/metrics")[2]

    path.write_text(edit) if edit else path.unlink()
    eventually(lambda: status_with(server, bearer("ann")) == 401, seconds=10)
    assert [key for key in ("bob", "eve") if status_with(server, bearer(key)) == 200] == working
    assert status_with(server, {}) == 403
    eventually(lambda: failed() == at_fault)
    path.write_text("ann\n")
    eventually(lambda: status_with(server, bearer("ann")) == 200 and not failed())


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("SECRET SECRET", "only name=, weight=, rate=, models="),
        ("SECRET weight=0", "weight takes"),
        ("SECRET rate=fast", "rate takes"),
        ('SECRET name=a"b', "name takes"),
        ("name=ann", "the key must come first"),
        ("first name=other", "on an earlier line"),
    ],
)
def test_a_faulty_line_is_named_and_not_quoted(keyed, line, complaint):
    with pytest.raises(RuntimeError, match=f"line 2: .*{complaint}") as error:
        keyed(f"first\n{line}\n")
    assert "SECRET" not in str(error.value)


def test_logs_and_metrics_name_the_caller_and_a_rate_holds(keyed):
    server = keyed("SECRET-1 name=ann\nSECRET-2\tName=bob Rate=10 weight=2  # Trial\n")
    replies = [
        http(f"{server.url}/v1/systemone", BODY, bearer(f"SECRET-{i}")) for i in (1, 1, 2, 2)
    ]
    assert [status for status, _, _ in replies] == [200, 200, 200, 429]
    assert "10 tokens a minute" in replies[3][2]["detail"]["message"]
    assert "caller=bob" in server.log()
    assert "SECRET" not in server.log() + http(f"{server.metrics_url}/metrics")[2]

    def of(caller):
        names = ("requests", "tokens", "cached_tokens", "refusals")
        return [metric(server.metrics_url, f"caller_{n}_total", caller=caller) for n in names]

    tokens = replies[0][2]["usage"]["input_tokens"]
    assert of("ann") == [2, 2 * tokens, replies[1][2]["x_trace"]["cached_tokens"], 0]
    assert of("bob") == [2, tokens, 0, 1]


def test_a_key_reaches_only_its_models(keyed):
    server = keyed("ann models=other,tiny-qwen3\nbob models=other\ncat models=jev-latest\n")
    assert [status_with(server, bearer(key)) for key in ("ann", "bob", "cat")] == [200, 403, 200]
    assert http(f"{server.url}/v1/generate", {"prompt": "Hi"}, bearer("bob"))[0] == 403
    listed = http(f"{server.url}/v1/models", headers=bearer("bob"))[2]
    assert listed["models"] == listed["data"] == []
    with connect(server) as stub, pytest.raises(grpc.RpcError) as error:
        stub.Answer(yes_no("s", model="unknown"), metadata=list(bearer("bob").items()))
    assert error.value.code() == grpc.StatusCode.PERMISSION_DENIED
    assert "tiny-qwen3" not in error.value.details()
