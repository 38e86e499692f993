"""A model that should download must not turn its tests into skips in CI."""

import huggingface_hub
import pytest

from tests.support import models


@pytest.mark.parametrize(
    ("ci", "model", "outcome"),
    [
        ("true", models.DEFAULT_MODEL, pytest.fail.Exception),
        ("true", "Qwen/Qwen3-0.6B", pytest.skip.Exception),
        ("", models.DEFAULT_MODEL, pytest.skip.Exception),
    ],
)
def test_a_model_that_does_not_download(ci, model, outcome, monkeypatch):
    def refuse(*_):
        raise ConnectionError

    monkeypatch.setenv("CI", ci)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as raised:
        models.download(model, "config.json")
    assert raised.type is outcome
