import datetime

import pytest
from transformers.utils import chat_template_utils


@pytest.fixture(scope="session", autouse=True)
def fixed_date():
    """Gives `transformers` the date that Canvass shows to chat templates."""

    class Fixed(datetime.datetime):
        @classmethod
        def now(cls, *_):
            return cls(2024, 7, 26)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chat_template_utils, "datetime", Fixed)
        yield
