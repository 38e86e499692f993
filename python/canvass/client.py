"""The clients, which speak HTTP."""

import asyncio
import os
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import httpx

from canvass import calls
from canvass.answers import CanvassError, Reply
from canvass.calls import Plan, Result
from canvass.questions import Content, Question

if TYPE_CHECKING:
    import pandas

# Questions by id, or the name of a question set that the server holds.
Questions = Mapping[str, Question] | str


class BaseClient:
    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        model: str | None = None,
        patience: float = 60,
        **http_options: Any,
    ) -> None:
        """The URL and the key default to $CANVASS_URL and $CANVASS_API_KEY.

        A call that meets overload or an outage is tried again for `patience` seconds. The other
        options, such as `timeout` and `verify`, are those of `httpx.Client`.
        """
        self.url = url or os.environ.get("CANVASS_URL") or "http://127.0.0.1:8080"
        self.model, self.patience = model, patience
        key = key or os.environ.get("CANVASS_API_KEY")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        headers |= http_options.pop("headers", {})
        timeout = httpx.Timeout(600, connect=10)
        self._open({"base_url": self.url, "headers": headers, "timeout": timeout} | http_options)

    def _open(self, http_options: dict[str, Any]) -> None:
        raise NotImplementedError

    def _body(self, questions: Questions, options: dict[str, Any]) -> dict[str, Any]:
        asked = {"x_set": questions} if isinstance(questions, str) else {"questions": questions}
        return {**asked, "model": self.model, "x_options": options}

    def _ask_many(
        self, states: Sequence[Content], questions: Questions, options: dict[str, Any]
    ) -> Plan[list[Reply | CanvassError]]:
        if isinstance(states, str):
            raise TypeError("the states must be a list, not one string")
        return calls.ask_many(list(states), self._body(questions, options), self.patience)


class Client(BaseClient):
    """It is thread-safe. Each method's further options are those of `x_options`."""

    def _open(self, http_options: dict[str, Any]) -> None:
        self._http = httpx.Client(**http_options)

    def _run(self, plan: Plan[Result]) -> Result:
        outcome: Any = None
        while True:
            try:
                step = plan.send(outcome)
            except StopIteration as end:
                result: Result = end.value
                return result
            try:
                if isinstance(step, tuple):
                    outcome = self._http.post(step[0], json=step[1])
                else:
                    time.sleep(step)
            except httpx.TransportError as error:
                outcome = error

    def ask(self, state: Content, questions: Questions, **options: Any) -> Reply:
        return self._run(calls.ask(state, self._body(questions, options), self.patience))

    def ask_many(
        self, states: Sequence[Content], questions: Questions, **options: Any
    ) -> list[Reply | CanvassError]:
        """A result for each state, in order. One that the server refuses gets its error."""
        return self._run(self._ask_many(states, questions, options))

    def label(
        self,
        frame: "pandas.DataFrame",
        questions: Questions,
        columns: str | Sequence[str] | None = None,
        progress: bool = True,
        **options: Any,
    ) -> "pandas.DataFrame":
        """A copy of the frame with the answers about each row beside it. It needs pandas and tqdm.

        The state is one column's text, or an object of several. By default it has them all.
        """
        from canvass.frames import label

        options = {"priority": "background"} | options
        taken = [] if isinstance(questions, str) else list(questions)
        return label(
            frame, columns, taken, progress, lambda some: self.ask_many(some, questions, **options)
        )

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(BaseClient):
    """As Client, for asyncio."""

    def _open(self, http_options: dict[str, Any]) -> None:
        self._http = httpx.AsyncClient(**http_options)

    async def _run(self, plan: Plan[Result]) -> Result:
        outcome: Any = None
        while True:
            try:
                step = plan.send(outcome)
            except StopIteration as end:
                result: Result = end.value
                return result
            try:
                if isinstance(step, tuple):
                    outcome = await self._http.post(step[0], json=step[1])
                else:
                    await asyncio.sleep(step)
            except httpx.TransportError as error:
                outcome = error

    async def ask(self, state: Content, questions: Questions, **options: Any) -> Reply:
        return await self._run(calls.ask(state, self._body(questions, options), self.patience))

    async def ask_many(
        self, states: Sequence[Content], questions: Questions, **options: Any
    ) -> list[Reply | CanvassError]:
        return await self._run(self._ask_many(states, questions, options))

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
