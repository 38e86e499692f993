"""What one caller can and cannot do to a server and to its other callers."""

import asyncio
import contextlib
import gzip
import json
import os
import resource
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
import typesafe_sdk as sdk

from loadtest.floods import NO_READ_AHEAD, QUESTION, text
from tests.deploy.programs import free_ports
from tests.support.client import connect, eventually, frozen, http, metric, yes_no
from tests.support.processes import BIN, children, memory_bytes, protocol, run_scheduler, run_worker

pb, stubs = protocol("canvass/v1/canvass")
Code = grpc.StatusCode
BODY = {"state": "s", "questions": {"q": {"type": "noul", "instructions": "So?"}}}


@pytest.fixture(scope="module")
def worker(tiny_model):
    with run_worker(f"--model={tiny_model}", "--threads=1") as running:
        yield running


@pytest.fixture
def scheduler(worker):
    with run_scheduler(f"--worker={worker.address}", "--worker-timeout=60") as running:
        yield running


@contextlib.contextmanager
def another_connection(server, *options):
    with grpc.insecure_channel(
        server.address, [("grpc.use_local_subchannel_pool", 1), *options]
    ) as channel:
        yield stubs.CanvassStub(channel)


def cpu_seconds(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def test_a_small_message_of_millions_of_questions_takes_little_memory(worker, tmp_path):
    (tmp_path / "keys").write_text("right\n")
    message = pb.AnswerRequest(questions=[{}]).SerializeToString() * 16_000_000
    with (
        run_scheduler(f"--worker={worker.address}", f"--api-keys={tmp_path}/keys") as server,
        grpc.insecure_channel(server.address, compression=grpc.Compression.Gzip) as channel,
    ):
        idle = server.peak_memory_bytes()
        for key, code, most_mib in (
            ("wrong", Code.UNAUTHENTICATED, 10),
            ("right", Code.INVALID_ARGUMENT, 100),
        ):
            metadata = [("authorization", f"Bearer {key}")]
            with pytest.raises(grpc.RpcError) as error:
                channel.unary_unary("/canvass.v1.Canvass/Answer")(message, metadata=metadata)
            assert error.value.code() == code
            assert server.peak_memory_bytes() - idle < most_mib << 20


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_compressed_message_reads_the_same(scheduler, compression):
    request = yes_no("Late. " * 200)
    request.questions[0].id = "q" * (1 << 20)
    with connect(scheduler) as stub:
        assert stub.Answer(request, compression=compression).answers == stub.Answer(request).answers


def test_many_compressed_bodies_stay_within_the_budget_and_leave_nothing_behind(scheduler):
    body = gzip.compress(json.dumps(BODY | {"state": "a" * (31 << 20)}).encode())
    idle = memory_bytes(scheduler.process.pid, "VmRSS")
    url = f"{scheduler.url}/v1/systemone"
    with ThreadPoolExecutor(24) as pool:
        bombs = [pool.submit(http, url, body, {"Content-Encoding": "gzip"}) for _ in range(24)]
        while not all(bomb.done() for bomb in bombs):
            assert http(url, BODY)[0] == 200
            time.sleep(0.1)
    assert {bomb.result()[0] for bomb in bombs} <= {400, 429}
    assert scheduler.peak_memory_bytes() < 512 << 20
    eventually(lambda: metric(scheduler, "request_memory_bytes") == 0)
    eventually(lambda: memory_bytes(scheduler.process.pid, "VmRSS") < idle + (20 << 20))


def test_a_reply_that_would_be_huge_is_refused_before_any_work(scheduler):
    request = pb.AnswerBatchRequest(
        states=[{"text": "s"}] * 1024, questions=[QUESTION | {"id": "q" * (1 << 19)}]
    )
    with connect(scheduler) as stub, pytest.raises(grpc.RpcError, match="shorter ids"):
        stub.AnswerBatch(request)
    assert scheduler.peak_memory_bytes() < 128 << 20


@pytest.mark.parametrize("load", ["batch", "generations", "streams"])
def test_a_light_caller_is_not_refused_beside_a_heavy_one(worker, load):
    flags = [f"--worker={worker.address}", "--worker-timeout=60", "--max-queued-tokens=2000"]
    with (
        run_scheduler(*flags) as server,
        connect(server) as light,
        another_connection(server) as heavy,
    ):
        states = [{"text": text(i, 1100)} for i in range(8)]
        start = {
            "batch": lambda: heavy.AnswerBatch.future(
                pb.AnswerBatchRequest(states=states, questions=[QUESTION])
            ),
            "generations": lambda: heavy.Generate(
                pb.GenerateRequest(prompt="Hi", max_new_tokens=3000)
            ),
            "streams": lambda: heavy.AnswerStream(yes_no("Late.", 200)),
        }[load]
        with frozen(worker.process.pid):
            calls = [start() for _ in range(1 if load == "batch" else 2)]
            eventually(lambda: metric(server, "queue_tokens") == 2000)
            short = light.Answer.future(yes_no("Short."))
            eventually(lambda: short.done() or metric(server, "queue_requests") == 3)
        assert len(short.result().answers) == 1
        for call in calls:
            call.cancel()


def test_a_burst_from_the_sdk_waits_its_turn(worker):
    async def send_all(url):
        once = sdk.RetryPolicy(max_retries=0)
        async with sdk.AsyncTypeSafeClient(
            base_url=url, api_key="any", retry=once, timeout=60
        ) as client:
            so = {"q": sdk.Noul(instructions="So?")}
            return await asyncio.gather(*(client.system_one(text(i, 20), so) for i in range(200)))

    with run_scheduler(f"--worker={worker.address}", "--max-queued-requests=2") as server:
        assert len(asyncio.run(send_all(server.url))) == 200


def test_a_background_generation_that_could_fill_the_cache_lets_live_work_in(tiny_model):
    flags = [f"--model={tiny_model}", "--threads=1", "--cache-size=1MiB"]
    with (
        run_worker(*flags) as worker,
        run_scheduler(f"--worker={worker.address}") as server,
        connect(server) as stub,
    ):
        room = stub.ListModels(pb.ListModelsRequest()).models[0].max_tokens
        request = pb.GenerateRequest(
            prompt_tokens=[5],
            max_new_tokens=room - 1,
            ignore_eos=True,
            priority="PRIORITY_BACKGROUND",
        )
        parts = stub.Generate(request)
        next(parts)
        waited_ms = stub.Answer(yes_no("Late.")).trace.queue_ms
        assert waited_ms < list(parts)[-1].trace.compute_ms / 4


def test_callers_who_neither_send_nor_read_are_dropped(worker):
    questions = [QUESTION | {"id": f"{i:01000}"} for i in range(1000)]
    with (
        run_scheduler(f"--worker={worker.address}", "--stall-timeout=1") as server,
        another_connection(server, *NO_READ_AHEAD) as stub,
    ):
        unread = stub.AnswerStream(pb.AnswerRequest(state={"text": "s"}, questions=questions))
        eventually(lambda: metric(server, "requests_total", code="OK") == 1)
        eventually(lambda: metric(server, "request_memory_bytes") == 0)
        with pytest.raises(grpc.RpcError):
            list(unread)

        async def send_nothing():
            async with grpc.aio.insecure_channel(server.address) as channel:
                return await channel.stream_stream("/canvass.v1.Canvass/Answer")(timeout=30).code()

        assert asyncio.run(send_nothing()) == Code.CANCELLED


@pytest.mark.parametrize("port", ["url", "address"])
def test_silent_connections_block_neither_calls_nor_probes(scheduler, port):
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    address = ("127.0.0.1", int(getattr(scheduler, port).split(":")[-1]))
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(address, 5)) for _ in range(2100)]
        assert http(f"{scheduler.url}/healthz")[0] == 200
        assert http(f"{scheduler.url}/v1/systemone", BODY)[0] == 200
        assert len(stack.enter_context(connect(scheduler)).Answer(yes_no("s")).answers) == 1
        assert silent[0].recv(1) == b""
        assert len(os.listdir(f"/proc/{scheduler.process.pid}/fd")) < 1100


def test_combining_marks_take_linear_time(scheduler):
    with connect(scheduler) as stub:
        before = cpu_seconds(scheduler)
        stub.CountTokens(yes_no("a" + "\u0301" * 60_000 + "\u0316" * 60_000))
    # In quadratic time this is 3.6 billion swaps.
    assert cpu_seconds(scheduler) - before < 5


def test_writing_prompts_ends_when_the_caller_leaves(scheduler):
    options = [{"name": f"o{i}"} for i in range(16)]
    questions = [{"id": str(i), "choice": {"options": options}} for i in range(4000)]
    how = {"rotations": 16, "layout": "LAYOUT_QUESTIONS_FIRST"}
    request = pb.AnswerRequest(state={"text": text(0, 1000)}, questions=questions, options=how)
    with connect(scheduler) as stub:
        before = cpu_seconds(scheduler)
        call = stub.Answer.future(request)
        eventually(lambda: cpu_seconds(scheduler) > before + 0.2)
        call.cancel()
        eventually(lambda: metric(scheduler, "requests_total", code="CANCELLED") == 1)
        assert cpu_seconds(scheduler) - before < 1.5
        request.questions.extend(pb.Question(**q | {"id": f"x{q['id']}"}) for q in questions)
        with pytest.raises(grpc.RpcError, match="fewer questions or rotations"):
            stub.Answer(request)


def test_a_request_under_which_two_workers_die_spares_the_third(tiny_model):
    with contextlib.ExitStack() as stack:
        flags = [f"--model={tiny_model}", "--threads=1", "--pass-tokens=1"]
        flags += ["--metrics-listen=127.0.0.1:0"]
        workers = [stack.enter_context(run_worker(*flags)) for _ in range(3)]
        links = [f"--worker={worker.address}" for worker in workers]
        server = stack.enter_context(run_scheduler(*links))
        stub = stack.enter_context(connect(server))
        eventually(lambda: metric(server, "worker_up") == 3)
        killer = yes_no("1" * 3000, 2000)
        call = stub.Answer.future(killer)
        while not call.done():
            for worker in list(workers):
                if metric(worker.announced("serving metrics on "), "worker_queue_requests"):
                    worker.process.kill()
                    workers.remove(worker)
            assert workers
        assert (
            call.exception().code() == stub.Answer.future(killer).exception().code() == Code.ABORTED
        )
        assert len(stub.Answer(yes_no("Late.")).answers) == 1


def test_a_client_may_keep_its_connection_alive(scheduler):
    pings = [
        ("grpc.keepalive_time_ms", 200),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.max_pings_without_data", 0),
    ]
    with grpc.insecure_channel(scheduler.address, pings) as channel:
        stubs.CanvassStub(channel).Answer(yes_no("Late."))
        states = []
        channel.subscribe(states.append)
        time.sleep(5)
        assert set(states) == {grpc.ChannelConnectivity.READY}


def test_serve_outlives_the_reader_of_its_log(tiny_model):
    command = [BIN / "canvass", "serve", "--port=0", f"--model={tiny_model}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as serve:
        try:
            log = ""
            while "serving gRPC on " not in log:
                log += serve.stderr.readline() or pytest.fail(log)
            serve.stderr.close()
            url = log.split("listening for HTTP on ")[1].split()[0]
            [worker] = children(serve.pid, "worker")
            os.kill(worker, signal.SIGKILL)  # The launcher logs that.
            eventually(lambda: serve.poll() or children(serve.pid, "worker") not in ([], [worker]))
            assert serve.poll() is None
            eventually(lambda: http(f"{url}/v1/systemone", BODY)[0] == 200)
        finally:
            serve.terminate()


def test_grpc_connections_leave_descriptors_for_the_probes(worker):
    command = ["prlimit", "--nofile=300", BIN / "canvass-scheduler", f"--worker={worker.address}"]
    grpc_port, http_port = free_ports(2)
    command += [f"--listen=127.0.0.1:{grpc_port}", f"--http-listen=127.0.0.1:{http_port}"]
    preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])

    def is_ready():
        with contextlib.suppress(OSError):
            return http(f"http://127.0.0.1:{http_port}/readyz")[0] == 200

    with subprocess.Popen(command) as server, contextlib.ExitStack() as stack:
        stack.callback(server.kill)
        eventually(is_ready)
        for _ in range(400):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", grpc_port), 3))
            client.sendall(preface)
            with contextlib.suppress(ConnectionError):
                client.recv(1)
        assert is_ready()
