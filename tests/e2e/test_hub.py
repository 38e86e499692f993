"""Downloading models."""

import hashlib
import json
from pathlib import Path

import huggingface_hub
import pytest

from tests.support import models
from tests.support.client import EXAMPLE, assert_fails, canvass
from tests.support.hub import COMMIT, MODEL, Hub


@pytest.fixture
def hub(tiny_model):
    with Hub(tiny_model).running() as running:
        yield running


@pytest.fixture
def ask(hub, tmp_path):
    def run(model=MODEL, **variables):
        env = {"HF_ENDPOINT": hub.endpoint, "HF_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
        env |= dict.fromkeys(["HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"], "")
        return canvass("ask", EXAMPLE, "--json", "--model", model, env=env | variables)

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


def test_an_unknown_model_type_is_refused_before_its_weights_are_fetched(hub, ask):
    hub.files["config.json"] = b'{"model_type": "mamba"}'
    assert_fails(ask(), 'unknown model type "mamba"')
    assert {name for _, _, name, _ in hub.requests} == {"config.json"}


def test_an_index_cannot_name_a_file_outside_the_model(hub, ask):
    del hub.files["model.safetensors"]
    hub.files["model.safetensors.index.json"] = b'{"weight_map": {"w": "../../outside"}}'
    assert_fails(ask(), "names a file outside its folder")


def test_a_name_that_is_no_folder_and_no_id(hub, ask):
    assert_fails(ask("./models/missing"), "is neither a folder nor a Hugging Face id")
    assert hub.requests == []
