"""Labels 1,000 rows with the Python client and with `canvass batch`, in turns, on one server."""

import argparse
import json
import random
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import pandas

import canvass
from loadtest.figures import summary, timed
from loadtest.scheduling import words
from tests.support.processes import BIN, run_server

QUESTIONS = {"late": canvass.yes_no("Is something late?")}


def new_frame(rows: int) -> pandas.DataFrame:
    return pandas.DataFrame({"text": [words(12) for _ in range(rows)]})


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-frames", description=__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    options, flags = parser.parse_known_args()
    random.seed(0)
    ratios = []
    with run_server(*flags) as server, tempfile.TemporaryDirectory() as name:
        folder, client = Path(name), canvass.Client(server.url)
        (folder / "q.json").write_text(json.dumps(QUESTIONS))
        command = [BIN / "canvass", "batch", "in.csv", "--questions=q.json", "-o", "out.csv"]
        command.append(f"--server={server.address}")
        for _ in range(options.repeats):
            new_frame(options.rows).to_csv(folder / "in.csv", index=False)
            batch_seconds, _ = timed(partial(subprocess.run, command, cwd=folder, check=True))
            seconds, frame = timed(partial(client.label, new_frame(options.rows), QUESTIONS))
            ratios.append(batch_seconds / seconds)
            print(f"{frame['late'].count()} rows in {seconds:.1f} s, against {batch_seconds:.1f} s")
    print(f"The client's rate over the command's: {summary(ratios, '.0%')}")


if __name__ == "__main__":
    main()
