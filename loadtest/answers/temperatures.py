"""Fits a model's built-in temperatures, and prints its entry for common/model/models.json.

It leaves out boolq, clinc10 and banking77, on which they are scored; and goemotions, where a label
of no is only weak evidence.
"""

import json

from loadtest.answers import cases
from loadtest.figures import table_row
from tests.support.processes import run_server

# The most rows to take of each train file.
SETS = {
    "noul": {"plain": 140, "harder": 40, "nlupp": 30},
    "choice": {"plain": 140, "harder": 40, "routing": 44, "nlupp": 150},
    "score": {"plain": 140, "harder": 40, "stsb": 30},
}


def main() -> None:
    options = cases.parser(__doc__).parse_args()
    flags = [f"--model={options.model}", f"--dtype={options.dtype}"]
    key = json.dumps([flags, cases.latest_format().read_text()])
    temperatures = {}
    print(table_row("Kind", "Set (cases)", "Accuracy", "Best temperature"))
    with run_server(*flags) as server:
        for kind, sets in SETS.items():
            each = []
            for name, limit in sets.items():
                found = cases.read_cases(options.data, name, "train", limit, kind)
                readings = cases.ask(server.url, key, found, uncalibrated=True)
                each.append(readings)
                scores = [f"{cases.accuracy(readings):.2f}", str(cases.best_temperature(readings))]
                print(table_row(kind, f"{name} ({len(found)})", *scores))
            temperatures[kind] = cases.best_temperature(*each)
    version = int(cases.latest_format().stem)
    print(json.dumps({"prompt_version": version, "temperatures": temperatures}))


if __name__ == "__main__":
    main()
