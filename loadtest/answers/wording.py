"""Compares wordings and layouts on train files, and prints a Markdown table."""

import argparse
import json
import tempfile
from dataclasses import replace
from typing import Any

from loadtest.answers import cases
from loadtest.answers.trials import TRIALS, Trial
from loadtest.figures import table_row
from tests.support.processes import run_scheduler, run_worker


def changed_format(trial: Trial) -> dict[str, Any]:
    prompt_format: dict[str, Any] = json.loads((cases.FORMATS / "1.json").read_text())
    prompt_format["state_first"][trial.kind] |= trial.wording
    qualifiers = json.loads(cases.latest_format().read_text())["qualifiers"]
    return prompt_format | {"qualifiers": qualifiers} | trial.settings


def scores(readings: list[cases.Reading]) -> str:
    """The log loss is at the best temperature, so that it does not reward mere timidity."""
    loss = cases.log_loss(cases.tempered(readings, cases.best_temperature(readings)))
    return f"{cases.accuracy(readings):.2f} / {loss:.2f}"


def without_prior(readings: list[cases.Reading], empty: cases.Reading) -> list[cases.Reading]:
    """Divides by the square root of what the same question gives for an empty state."""
    prior = empty.reweighted(2).probabilities
    return [reading.reweighted(1, prior) for reading in readings]


def run_trial(trial: Trial, worker: str, options: argparse.Namespace) -> None:
    text = json.dumps(changed_format(trial))
    key = f"{options.model} {options.dtype} {text}"
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        file.write(text)
        file.flush()
        with run_scheduler(f"--worker={worker}", f"--prompt-format={file.name}") as scheduler:

            def ask(asked: list[cases.Case]) -> list[cases.Reading]:
                return cases.ask(scheduler.url, key, asked, uncalibrated=True, **trial.options)

            for name, limit in trial.sets.items():
                found = cases.read_cases(options.data, name, "train", limit, trial.kind)
                found = [case for case in found if case.id.startswith(trial.group)]
                readings = ask(found)
                corrected = ""
                if all(case.question == found[0].question for case in found):
                    (empty,) = ask([replace(found[0], state="")])
                    corrected = scores(without_prior(readings, empty))
                cells = [trial.kind, trial.name, f"{name} ({len(found)})", scores(readings)]
                print(table_row(*cells, corrected))
                for reading in readings if options.mistakes else []:
                    if not reading.right:
                        print(f"    {reading.case.id}: {json.dumps(reading.case.state)[:90]}")


def main() -> None:
    parser = cases.parser(__doc__)
    parser.add_argument("--only", default="", help="run the trials whose names have this")
    parser.add_argument("--mistakes", action="store_true", help="list the wrong answers")
    options = parser.parse_args()
    print(table_row("Kind", "Wording", "Set (cases)", "Accuracy / log loss", "Less the prior"))
    print("|---|---|---|--:|--:|")
    with run_worker(f"--model={options.model}", f"--dtype={options.dtype}") as worker:
        for trial in TRIALS:
            if options.only in trial.name:
                run_trial(trial, worker.address, options)


if __name__ == "__main__":
    main()
