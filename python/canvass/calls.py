"""Each call as a plan of requests and pauses, which either client carries out."""

import itertools
import random
import time
from collections.abc import Generator, Sequence
from typing import Any, TypeVar

import httpx

from canvass.answers import CanvassError, Reply
from canvass.questions import Content

Result = TypeVar("Result")
Post = tuple[str, dict[str, Any]]
# A plan yields a post, whose outcome it is then sent, or the seconds to pause for.
Plan = Generator[Post | float, Any, Result]

TRANSIENT_STATUSES = {429, 502, 503, 504}
TRANSIENT_CODES = {"RESOURCE_EXHAUSTED", "UNAVAILABLE"}
MAX_BATCH_STATES = 1024


def error_of(outcome: httpx.Response | httpx.TransportError) -> CanvassError:
    if isinstance(outcome, httpx.TransportError):
        broken = isinstance(outcome, httpx.NetworkError | httpx.RemoteProtocolError)
        return CanvassError(f"{outcome.request.url}: {outcome!r}", transient=broken)
    try:
        detail = outcome.json()["detail"]
        detail = detail[0]["msg"] if isinstance(detail, list) else detail
        message = detail["message"] if isinstance(detail, dict) else detail
    except (ValueError, LookupError, TypeError):
        message = f"HTTP {outcome.status_code} from {outcome.url}"
    return CanvassError(message, outcome.status_code, outcome.status_code in TRANSIENT_STATUSES)


def pause(attempt: int, hint_ms: str = "") -> float:
    """It is at least the server's hint, and is spread so that callers do not come in step."""
    seconds = int(hint_ms) / 1000 if hint_ms.isdigit() else 0.1 * 2 ** min(attempt, 6)
    return float(seconds * random.uniform(1, 1.5))


def post(path: str, body: dict[str, Any], patience: float) -> Plan[Any]:
    """Tries again after a transient error, until `patience` seconds have passed."""
    deadline = time.monotonic() + patience
    attempts = itertools.count()
    while True:
        outcome = yield path, body
        answered = isinstance(outcome, httpx.Response)
        if answered and outcome.is_success:
            return outcome.json()
        error = error_of(outcome)
        seconds = pause(
            next(attempts), outcome.headers.get("retry-after-ms", "") if answered else ""
        )
        if not error.transient or time.monotonic() + seconds > deadline:
            raise error
        yield seconds


def ask(state: Content, body: dict[str, Any], patience: float) -> Plan[Reply]:
    return Reply.from_json((yield from post("/v1/systemone", body | {"state": state}, patience)))


def ask_many(
    states: Sequence[Content], body: dict[str, Any], patience: float
) -> Plan[list[Reply | CanvassError]]:
    """A state that meets overload or a failing worker is sent again."""
    results: dict[int, Reply | CanvassError] = {}
    waiting = list(range(len(states)))
    attempt, deadline = 0, time.monotonic() + patience
    while waiting:
        sent, waiting = waiting[:MAX_BATCH_STATES], waiting[MAX_BATCH_STATES:]
        reply = yield from post("/v1/batch", body | {"states": [states[i] for i in sent]}, patience)
        again = []
        for i, result in zip(sent, reply["results"], strict=True):
            if "error" not in result:
                results[i] = Reply.from_json(result)
                attempt, deadline = 0, time.monotonic() + patience
                continue
            transient = result["error"]["code"] in TRANSIENT_CODES
            results[i] = CanvassError(result["error"]["message"], transient=transient)
            again += [i] * transient
        if again and time.monotonic() < deadline:
            waiting = again + waiting
            yield pause(attempt := attempt + 1)
    return [results[i] for i in range(len(states))]
