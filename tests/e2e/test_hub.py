"""Downloading models."""

import hashlib
import json
import shutil
from pathlib import Path

import huggingface_hub
import pytest

from tests.support import diffusion, models
from tests.support.client import EXAMPLE, assert_fails, canvass
from tests.support.hub import COMMIT, MODEL, Hub


@pytest.fixture
def hub(tiny_model):
    with Hub(tiny_model).running() as running:
        yield running


@pytest.fixture
def env(hub, tmp_path):
    variables = {"HF_ENDPOINT": hub.endpoint, "HF_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
    return variables | dict.fromkeys(["HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"], "")


@pytest.fixture
def ask(env):
    def run(model=MODEL, *flags, **variables):
        return canvass("ask", EXAMPLE, "--json", "--model", model, *flags, env=env | variables)

    return run


def answered_by(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["model"]


def leave_partial_weights(hub, home, size):
    weights = hub.files["model.safetensors"]
    blobs = home / "hub" / "models--acme--tiny" / "blobs"
    blobs.mkdir(parents=True)
    (blobs / f"{hashlib.sha256(weights).hexdigest()}.incomplete").write_bytes(weights[:size])


def test_the_cache_is_the_standard_one_and_serves_offline(hub, ask, tmp_path):
    assert_fails(ask(HF_HUB_OFFLINE="yes"), "HF_HUB_OFFLINE is set")
    assert answered_by(ask()) == f"{MODEL}@{COMMIT}"
    for name in ("config.json", "model.safetensors"):
        found = huggingface_hub.try_to_load_from_cache(MODEL, name, cache_dir=tmp_path / "hub")
        assert Path(found).is_symlink()
        assert Path(found).read_bytes() == hub.files[name]

    hub.requests.clear()
    assert answered_by(ask(HF_HUB_OFFLINE="1")) == answered_by(ask(f"{MODEL}@{COMMIT}"))
    assert hub.requests == []

    hub.status = 503
    done = ask()
    assert answered_by(done) == f"{MODEL}@{COMMIT}"
    assert "using the cached copy" in done.stderr


def test_shards_of_a_renamed_model_at_a_tag(hub, ask, tmp_path):
    hub.files = Hub(models.make_tiny("qwen2", tmp_path / "source", max_shard_size="200KB")).files
    for offline in ("0", "1"):
        assert (
            answered_by(ask("acme/old-name@v1", HF_HUB_OFFLINE=offline))
            == f"acme/old-name@{COMMIT}"
        )


def test_the_token_goes_to_the_hub_alone(hub, ask, tmp_path):
    (tmp_path / "token").write_text("secret\n")
    answered_by(ask())
    assert set(hub.headers_sent_to("hub", "Authorization")) == {"Bearer secret"}
    assert hub.headers_sent_to("storage", "Authorization") == [None]


def test_a_download_resumes_after_a_restart_and_after_each_break(hub, ask, tmp_path):
    leave_partial_weights(hub, tmp_path, 1000)
    hub.cut_after = 100_000
    answered_by(ask())
    starts = range(1000, len(hub.files["model.safetensors"]), hub.cut_after)
    assert hub.headers_sent_to("storage", "Range") == [f"bytes={start}-" for start in starts]


def test_a_server_that_cannot_resume(hub, ask, tmp_path):
    leave_partial_weights(hub, tmp_path, 1000)
    hub.ranges = False
    assert answered_by(ask()) == f"{MODEL}@{COMMIT}"


def test_a_corrupt_download_is_thrown_away(hub, ask):
    hub.corrupt = True
    assert_fails(ask(), "cannot download model.safetensors of acme/tiny", "checksum")
    hub.corrupt = False
    assert answered_by(ask()) == f"{MODEL}@{COMMIT}"


def test_a_download_that_makes_no_progress_gives_up(hub, ask):
    hub.cut_after = 0
    assert_fails(ask(), "cannot download model.safetensors of acme/tiny")


@pytest.mark.parametrize(
    ("status", "hint"), [(401, "HF_TOKEN"), (404, "HTTP 404"), (500, "HTTP 500")]
)
def test_a_refusal(hub, ask, status, hint):
    hub.status = status
    assert_fails(ask(), f"cannot download {MODEL}", hint)


def test_a_refusal_of_a_token_does_not_ask_for_one(hub, ask):
    hub.status = 403
    done = ask(HF_TOKEN="secret")
    assert_fails(done, "Accept a gated model's terms")
    assert "set HF_TOKEN" not in done.stderr


def test_a_repository_of_gguf_files(hub, ask):
    hub.files = {"model-q4.gguf": b"GGUF"}
    assert_fails(ask(), "A repository of GGUF files")


def test_a_busy_hub_is_asked_again(hub, ask):
    hub.faults = {"config.json": [429, 503], "model.safetensors": [408]}
    assert answered_by(ask()) == f"{MODEL}@{COMMIT}"
    assert not any(hub.faults.values())


def test_a_failure_to_get_a_file_is_not_its_absence(hub, ask):
    hub.faults = {"generation_config.json": [400]}
    assert_fails(ask(), "cannot download generation_config.json")


def test_only_the_hubs_own_word_marks_a_file_as_absent(hub, env, tmp_path):
    hub.faults = {"chat_template.jinja": [404]}
    assert canvass("fetch", MODEL, env=env).returncode == 0
    marked = tmp_path.glob("**/.no_exist/*/chat_template.*")
    assert [path.name for path in marked] == ["chat_template.json"]
    done = canvass("ask", EXAMPLE, "--show-prompt", "--model", MODEL, env=env)
    assert "<|im_start|>user" in done.stdout


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("config.json", b'{"model_type": "mamba"}', 'unknown model type "mamba"'),
        ("tokenizer.json", b'{"normalizer": {"type": "NFKD"}}', "unsupported normalizer"),
        ("chat_template.jinja", b"{% if %}", "the chat template cannot be rendered"),
    ],
)
def test_small_files_are_checked_before_the_weights_are_fetched(
    hub, ask, env, name, contents, message
):
    hub.files[name] = contents
    assert_fails(ask(), message)
    assert_fails(canvass("fetch", MODEL, env=env), message)
    assert not any("safetensors" in name for _, _, name, _ in hub.requests)


def test_fetch_gets_all_that_a_worker_reads(hub, ask, env, tmp_path):
    """This model has vocab.json and merges.txt in place of tokenizer.json."""
    hub.files = Hub(diffusion.make("sdar", tmp_path).folder).files
    assert canvass("fetch", MODEL, env=env).returncode == 0
    hub.requests.clear()
    done = ask(f"{MODEL}@{COMMIT}")
    assert (answered_by(done), hub.requests) == (f"{MODEL}@{COMMIT}", [])


def test_a_base_model_that_python_has_cached_loads_offline(hub, ask, env, tmp_path):
    del hub.files["chat_template.jinja"]
    assert canvass("fetch", MODEL, env=env).returncode == 0
    cache = tmp_path / "hub" / "models--acme--tiny"
    shutil.rmtree(cache / ".no_exist")
    assert_fails(ask(HF_HUB_OFFLINE="1"), "chat_template.jinja", "--chat-template none")
    answered_by(ask(MODEL, "--chat-template=none", HF_HUB_OFFLINE="1"))

    # The list of files is the one that `huggingface_hub` wrote for a real model.
    real = models.download_all(models.SMALLEST_REAL_MODEL)
    (cache / "trees").mkdir()
    shutil.copy(real.parents[1] / "trees" / f"{real.name}.json", cache / "trees" / f"{COMMIT}.json")
    answered_by(ask(HF_HUB_OFFLINE="1"))


def test_a_download_never_writes_to_the_file_of_another(hub, ask, tmp_path):
    leave_partial_weights(hub, tmp_path, 1000)
    [partial] = tmp_path.glob("**/*.incomplete")
    with partial.open("rb") as still_open:
        answered_by(ask())
        assert len(still_open.read()) == 1000
    assert not list(tmp_path.glob("**/*.incomplete"))


def test_an_index_cannot_name_a_file_outside_the_model(hub, ask):
    del hub.files["model.safetensors"]
    hub.files["model.safetensors.index.json"] = b'{"weight_map": {"w": "../../outside"}}'
    assert_fails(ask(), "names a file outside its folder")


def test_a_name_that_is_no_folder_and_no_id(hub, ask):
    assert_fails(ask("./models/missing"), "is neither a folder nor a Hugging Face id")
    assert hub.requests == []
