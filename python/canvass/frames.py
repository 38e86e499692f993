"""Labels the rows of a DataFrame, in the columns that `canvass batch` writes."""

import json
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pandas
from tqdm.auto import tqdm

from canvass.answers import CanvassError, Reply
from canvass.questions import Content

ROWS_A_CALL = 16
CALLS_AT_ONCE = 4

Results = list[Reply | CanvassError]


def states_of(frame: pandas.DataFrame, columns: str | Sequence[str] | None) -> list[Content]:
    names = list(
        frame.columns if columns is None else [columns] if isinstance(columns, str) else columns
    )
    text = frame[names].to_json(orient="records", date_format="iso", double_precision=15)
    if len(names) > 1:
        return list(json.loads(text))
    cells = [cell for row in json.loads(text) for cell in row.values()]
    return [c if isinstance(c, str | dict | list) else "" if c is None else str(c) for c in cells]


def cells_of(result: Reply | CanvassError) -> dict[str, Any]:
    if isinstance(result, CanvassError):
        return {"error": str(result)}
    cells: dict[str, Any] = {}
    for name, answer in result.answers.items():
        shares = {} if answer.type == "noul" else answer.probabilities
        more = {
            "confidence": answer.confidence,
            **{f"p.{outcome}": share for outcome, share in shares.items()},
            "calibration": "near_miss" if answer.near_miss else answer.calibration,
            "set": answer.prediction_set,
            "abstain": answer.abstain,
            "meets_threshold": answer.meets_threshold,
        }
        cells[name] = answer.value
        cells |= {f"{name}.{key}": value for key, value in more.items() if value is not None}
    return cells


def refuse_overwriting(frame: pandas.DataFrame, names: Iterable[str]) -> None:
    """Such a column may also hold the labels, which the model must not be shown."""
    if taken := sorted(set(names) & set(frame.columns)):
        raise ValueError(f"the answers would overwrite the columns {taken}; rename or drop them")


def label(
    frame: pandas.DataFrame,
    columns: str | Sequence[str] | None,
    question_ids: list[str],
    progress: bool,
    ask_many: Callable[[Sequence[Content]], Results],
) -> pandas.DataFrame:
    refuse_overwriting(frame, [*question_ids, "error"])
    states = states_of(frame, columns)
    rows: list[dict[str, Any]] = []
    outage: list[CanvassError] = []

    def ask(some: Sequence[Content]) -> Results:
        """Once some rows have answers, a failed call costs only its own rows."""
        try:
            return [outage[0]] * len(some) if outage else ask_many(some)
        except CanvassError as error:
            if not rows:
                raise
            if error.transient:  # The client has lost patience, and would for each later call.
                outage.append(error)
            return [error] * len(some)

    chunks = [states[i : i + ROWS_A_CALL] for i in range(0, len(states), ROWS_A_CALL)]
    pool = ThreadPoolExecutor(CALLS_AT_ONCE)
    try:
        with tqdm(total=len(states), unit="row", disable=not progress) as bar:
            for part in (chunks[:1], chunks[1:]):  # Bad questions fail in the first call, alone.
                for results in pool.map(ask, part):
                    rows.extend(map(cells_of, results))
                    bar.update(len(results))
                refuse_overwriting(frame, (name for row in rows[:ROWS_A_CALL] for name in row))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    answers = pandas.DataFrame(rows, index=frame.index)
    answers["error"] = answers.pop("error") if "error" in answers else None
    return pandas.concat([frame, answers], axis=1)
