"""Compares one multi question with a yes/no question for each label, on goemotions."""

import statistics
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from sklearn import metrics

from loadtest.answers import cases
from loadtest.figures import table_row
from tests.support.processes import post, run_server

INSTRUCTIONS = "Which emotions does the writer express?"


def ask(url: str, row: dict[str, Any], multi: bool) -> tuple[list[float], int]:
    """Each label's probability, and the request's tokens."""
    labels = list(row["labels"])
    whole = {"type": "multi", "instructions": INSTRUCTIONS, "criteria": dict.fromkeys(labels)}
    questions = {"all": whole} if multi else row["questions"]
    reply = post(f"{url}/v1/systemone", {"state": row["state"], "questions": questions})
    answers = reply["answers"]
    shares = [answers["all"]["probabilities"][k] if multi else answers[k]["noul"] for k in labels]
    return shares, reply["usage"]["input_tokens"]


def main() -> None:
    parser = cases.parser(__doc__)
    parser.add_argument("--limit", type=int, default=40, help="the states to take")
    options = parser.parse_args()
    rows = cases.read_rows(options.data, "goemotions", "test", options.limit)
    truth = [label for row in rows for label in row["labels"].values()]
    print("| Asked as | Tokens | Accuracy | F1 | AUROC | Log loss |\n|---|--:|--:|--:|--:|--:|")
    flags = [f"--model={options.model}", f"--dtype={options.dtype}"]
    with run_server(*flags) as server, ThreadPoolExecutor(2) as pool:
        for name, multi in (("One multi question", True), ("28 yes/no questions", False)):
            replies = list(pool.map(ask, [server.url] * len(rows), rows, [multi] * len(rows)))
            shares = [share for own, _ in replies for share in own]
            said = [share >= 0.5 for share in shares]
            scores = [metrics.accuracy_score(truth, said), metrics.f1_score(truth, said)]
            scores += [metrics.roc_auc_score(truth, shares), metrics.log_loss(truth, shares)]
            tokens = statistics.mean(count for _, count in replies)
            print(table_row(name, f"{tokens:.0f}", *(f"{score:.3f}" for score in scores)))


if __name__ == "__main__":
    main()
