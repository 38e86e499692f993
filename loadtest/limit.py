"""The time that a request's unavoidable arithmetic takes at this machine's best rate."""

import json
import os
import subprocess
from dataclasses import dataclass, field
from typing import Any

from loadtest.shapes import Shape
from tests.support.processes import ROOT

WEIGHT_BYTES = {"f32": 4, "bf16": 2, "int8": 1}


@dataclass
class Limit:
    shape: Shape
    dtype: str
    threads: int
    runs: list[dict[str, Any]] = field(default_factory=list)

    def measure(self) -> None:
        command = [str(ROOT / "build" / "loadtest" / "matmul-limit"), self.dtype]
        environment = os.environ | {"OMP_NUM_THREADS": str(self.threads)}
        self.runs.append(json.loads(subprocess.check_output(command, env=environment)))

    def best(self, rate: str) -> float:
        return float(max(run[rate] for run in self.runs))

    def seconds(self, state: int, questions: int, question_tokens: int, cached: bool) -> float:
        """It is never less than the time to read the weights once."""
        operations = self.shape.operations(state, questions, question_tokens, cached)
        weight_bytes = self.shape.layer_weights() * WEIGHT_BYTES[self.dtype]
        return max(
            operations / self.best("operations_per_second"),
            weight_bytes / self.best("bytes_per_second"),
        )
