"""API keys, TLS, and what callers can learn of each other."""

import json
import socket
import ssl
import subprocess

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.support.client import (
    EXAMPLE,
    assert_fails,
    canvass,
    connect,
    eventually,
    frozen,
    http,
    yes_no,
)
from tests.support.processes import protocol, run_scheduler, run_server, run_worker

pb, _ = protocol("canvass/v1/canvass")


def bearer(key):
    return [("authorization", f"Bearer {key}")]


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A folder with an authority `ca`, its `server` and `client`, and a self-signed `stranger`."""
    folder = tmp_path_factory.mktemp("pem")
    leaf = [
        "-CA",
        "ca.crt",
        "-CAkey",
        "ca.key",
        "-addext",
        "subjectAltName=IP:127.0.0.1,DNS:localhost",
    ]
    leaf += ["-addext", "basicConstraints=critical,CA:FALSE"]
    usage = ["-addext", "keyUsage=critical,keyCertSign"]
    for name, extra in (("ca", usage), ("stranger", []), ("server", leaf), ("client", leaf)):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        command += f" -subj /CN={name} -keyout {name}.key -out {name}.crt"
        subprocess.run([*command.split(), *extra], cwd=folder, check=True, capture_output=True)
    return folder


def identity(pem, name, prefix="--"):
    return [f"{prefix}tls-cert={pem}/{name}.crt", f"{prefix}tls-key={pem}/{name}.key"]


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    path = tmp_path_factory.mktemp("keys") / "keys"
    path.write_text("# Two teams\nkey-of-ann\n\n  key-of-bob  \n", "utf-8-sig", newline="\r\n")
    return path


@pytest.fixture(scope="module")
def guarded(tiny_model, keys):
    flags = [f"--api-keys={keys}", "--log-format=json", "--metrics-port=0"]
    with run_server(f"--model={tiny_model}", *flags) as server:
        yield server


def test_every_method_but_health_needs_a_key(guarded):
    with grpc.insecure_channel(guarded.address) as channel:
        for method in pb.DESCRIPTOR.services_by_name["Canvass"].methods:
            for metadata in ([], bearer("key-of-eve"), bearer("# Two teams")):
                with pytest.raises(grpc.RpcError) as error:
                    list(
                        channel.unary_stream(f"/canvass.v1.Canvass/{method.name}")(
                            b"", metadata=metadata
                        )
                    )
                assert error.value.code() == grpc.StatusCode.UNAUTHENTICATED
        assert (
            health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status == 1
        )
    statuses = {
        path: http(guarded.url + path)[0]
        for path in ("/v1/models", "/metrics", "/healthz", "/readyz")
    }
    assert statuses == {"/v1/models": 403, "/metrics": 403, "/healthz": 200, "/readyz": 200}
    assert http(f"{guarded.url}/metrics", headers=dict(bearer("key-of-bob")))[0] == 200
    assert "canvass_ready 1" in http(guarded.announced("serving metrics on ") + "/metrics")[2]


def test_commands_send_a_key(guarded, keys):
    command = ["ask", EXAMPLE, "--server", guarded.address]
    assert_fails(canvass(*command), "needs an API key")
    assert canvass(*command, env={"CANVASS_API_KEY": "key-of-bob"}).returncode == 0
    assert canvass(*command, "--api-key-file", keys).returncode == 0


def test_each_key_has_a_cache_of_its_own(guarded):
    request = yes_no("The merger closes on Friday.")
    with connect(guarded) as stub:
        hits = [
            stub.Answer(request, metadata=bearer(f"key-of-{who}")).trace.cached_tokens
            for who in ("ann", "bob", "ann")
        ]
        state_tokens = stub.CountTokens(request, metadata=bearer("key-of-ann")).state_tokens
        markup = stub.CountTokens(yes_no("", 0), metadata=bearer("key-of-ann")).state_tokens
    assert max(hits[:2]) <= markup < state_tokens == hits[2]


def test_the_log_is_json_with_request_ids_and_none_of_the_callers_words(guarded):
    good, bad = yes_no("SECRET state"), yes_no("SECRET state", model="SECRET model")
    good.questions[0].id = "SECRET id"
    with connect(guarded) as stub:
        reply, call = stub.Answer.with_call(good, metadata=bearer("key-of-ann"))
        with pytest.raises(grpc.RpcError):
            stub.Answer(bad, metadata=bearer("key-of-ann"))
    assert "SECRET" not in guarded.log()
    assert "key-of" not in guarded.log()
    *_, answered, refused = map(json.loads, guarded.log().splitlines())
    assert (
        answered["request_id"]
        == reply.trace.request_id
        == dict(call.trailing_metadata())["x-request-id"]
    )
    assert (answered["input_tokens"], refused["code"]) == (reply.usage.input_tokens, "NOT_FOUND")


def test_keys_rotate_without_a_restart_and_an_empty_file_opens_nothing(tiny_model, tmp_path):
    path = tmp_path / "keys"
    path.write_text("# none yet\n")
    assert_fails(
        canvass("serve", "--port=0", "--model", tiny_model, "--api-keys", path), "it holds no key"
    )
    path.write_text("old\n")
    with run_server(f"--model={tiny_model}", f"--api-keys={path}") as server:

        def statuses():
            return [
                http(f"{server.url}/v1/models", headers=dict(bearer(key)))[0]
                for key in ("old", "new")
            ]

        assert statuses() == [200, 401]
        path.write_text("new\n")
        eventually(lambda: statuses() == [401, 200])
        path.write_text("")
        eventually(lambda: "it holds no key" in server.log())
        assert statuses() == [401, 401]


def https(pem, name=None):
    context = ssl.create_default_context(cafile=pem / "ca.crt")
    if name:
        context.load_cert_chain(pem / f"{name}.crt", pem / f"{name}.key")
    return context


@pytest.mark.parametrize("mutual", [False, True])
def test_tls_on_both_public_ports(tiny_model, pem, mutual):
    flags = identity(pem, "server") + [f"--tls-client-ca={pem}/ca.crt"] * mutual
    with run_server(f"--model={tiny_model}", *flags) as server:

        def by_grpc(*flags):
            return canvass("ask", EXAMPLE, "--server", server.address, *flags).returncode == 0

        def by_http(name):
            try:
                return (
                    http(
                        f"{server.url}/v1/systemone", EXAMPLE.read_bytes(), context=https(pem, name)
                    )[0]
                    == 200
                )
            except OSError:
                return False

        trust = f"--tls-ca={pem}/ca.crt"
        assert by_grpc(trust, *identity(pem, "client")) and by_http("client")
        assert by_grpc(trust) == by_http(None) == (not mutual)
        assert by_grpc(trust, *identity(pem, "stranger")) == by_http("stranger") == (not mutual)
        assert not by_grpc()
        assert not by_grpc(f"--tls-ca={pem}/stranger.crt", *identity(pem, "client"))
        assert not by_grpc(trust, "--tls-name=other", *identity(pem, "client"))


def test_a_tls_client_that_says_goodbye_cancels_its_request(tiny_model, pem):
    with (
        run_server(
            f"--model={tiny_model}", "--worker-timeout=60", *identity(pem, "server")
        ) as server,
        frozen(*server.children("worker")),
    ):
        body = EXAMPLE.read_bytes()
        plain = socket.create_connection(("127.0.0.1", int(server.url.split(":")[2])), timeout=0.5)
        with https(pem).wrap_socket(plain, server_hostname="localhost") as secure:
            secure.sendall(
                b"POST /v1/systemone HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
            )
            with pytest.raises((TimeoutError, ssl.SSLError)):
                secure.unwrap()
        eventually(lambda: "code=CANCELLED" in server.log(), seconds=8)


def test_the_worker_link_takes_mutual_tls_and_a_key(tiny_model, pem, keys):
    guards = [*identity(pem, "server"), f"--tls-client-ca={pem}/ca.crt", f"--api-keys={keys}"]
    with run_worker(f"--model={tiny_model}", *guards) as worker:
        link = [
            f"--worker-dns=localhost:{worker.address.split(':')[1]}",
            f"--worker-tls-ca={pem}/ca.crt",
        ]
        certificate, key = identity(pem, "client", "--worker-"), [f"--worker-api-key-file={keys}"]
        with run_scheduler(*link, *certificate, *key) as scheduler, connect(scheduler) as stub:
            assert len(stub.Answer(yes_no("s")).answers) == 1
        for flags, reason in ((certificate, "needs an API key"), (key, "")):
            with (
                pytest.raises(RuntimeError, match=f"(?s)did not start.*{reason}"),
                run_scheduler(*link, *flags, timeout=1.5),
            ):
                pass


def test_a_key_of_another_certificate_is_named(tiny_model, pem):
    flags = [f"--tls-cert={pem}/server.crt", f"--tls-key={pem}/client.key"]
    assert_fails(
        canvass("serve", "--port=0", "--model", tiny_model, *flags), "client.key is not the key of"
    )
