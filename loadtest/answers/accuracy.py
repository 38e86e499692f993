"""Scores a model on the test files, with default settings and no labels, as a row of a table."""

import json
import statistics

from loadtest.answers import cases
from loadtest.figures import table_row
from tests.support.processes import ROOT, run_server

PUBLIC_SETS = ["clinc10", "banking77", "boolq"]


def main() -> None:
    parser = cases.parser(__doc__)
    parser.add_argument("--limit", type=int, default=150, help="the cases to take of each set")
    parser.add_argument("--sets", nargs="+", default=[*PUBLIC_SETS, "plain"])
    options = parser.parse_args()
    flags = [f"--model={options.model}", f"--dtype={options.dtype}"]
    measured = json.loads((ROOT / "common" / "model" / "models.json").read_text())
    key = json.dumps([flags, cases.latest_format().read_text(), measured.get(options.model)])
    cells, errors = [], []
    with run_server(*flags) as server:
        for name in options.sets:
            found = cases.read_cases(options.data, name, "test", options.limit)
            readings = cases.ask(server.url, key, found)
            error = cases.calibration_error(readings)
            errors += [error] if name in PUBLIC_SETS else []
            loss = cases.log_loss(readings)
            cells.append(f"{cases.accuracy(readings):.3f} / {loss:.2f} / {error:.3f}")
            print(f"{name} ({len(found)}), accuracy / log loss / ECE: {cells[-1]}")
    print(table_row(options.model, *cells, f"{statistics.mean(errors):.3f}" if errors else ""))


if __name__ == "__main__":
    main()
