"""What a server says."""

from dataclasses import dataclass, field
from typing import Any


class CanvassError(Exception):
    """`status` is the HTTP status, or None if there was none. Only a `transient` one is retried."""

    def __init__(self, message: str, status: int | None = None, transient: bool = False) -> None:
        super().__init__(message)
        self.status, self.transient = status, transient


@dataclass(frozen=True)
class Answer:
    type: str  # "noul" for yes/no, "choice", "score" or "multi".
    # The probability of yes, the choice, the mean level, or the labels that hold.
    value: float | str | list[str]
    probabilities: dict[str, float]  # By "yes" and "no", by option, or by the level's index.
    confidence: float | None = None
    # The rest come from a calibration.
    calibration: str | None = None
    abstain: bool | None = None
    reason: str | None = None
    prediction_set: list[str] | None = None
    meets_threshold: bool | None = None
    near_miss: str | None = None

    @classmethod
    def from_json(cls, json: dict[str, Any]) -> "Answer":
        kind, said = json["type"], json.get("x_calibration", {})
        value = json["selected" if kind == "multi" else kind]
        return cls(
            type=kind,
            value=value,
            probabilities=json.get("probabilities") or {"yes": value, "no": 1 - value},
            confidence=json.get("confidence", json.get("set_confidence")),
            calibration=said.get("method"),
            abstain=said.get("abstain"),
            reason=said.get("reason"),
            prediction_set=said.get("prediction_set"),
            meets_threshold=said.get("meets_threshold"),
            near_miss=said.get("near_miss"),
        )


@dataclass(frozen=True)
class Reply:
    answers: dict[str, Answer]
    model: str
    revision: str
    input_tokens: int
    trace: dict[str, Any] = field(repr=False)

    def __getitem__(self, question: str) -> Answer:
        return self.answers[question]

    @classmethod
    def from_json(cls, json: dict[str, Any]) -> "Reply":
        answers = {name: Answer.from_json(answer) for name, answer in json["answers"].items()}
        tokens = json["usage"]["input_tokens"]
        return cls(answers, json["model"], json["x_revision"], tokens, json["x_trace"])
