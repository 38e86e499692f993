"""Labelled cases that even a random model's hidden states can tell apart."""

import json
import random

from tests.support.client import canvass

WORDS = {
    "licence": "license granted copyright",
    "code": "source object form",
    "café": "café 東京 2024",
}
QUESTIONS = {
    "topic": {"type": "choice", "instructions": "Topic?", "criteria": dict.fromkeys(WORDS)},
    "code": {"type": "noul", "instructions": "Code?"},
    "luck": {"type": "score", "criteria": ["low", "middling", "high"]},
}


def make(count, seed, questions=QUESTIONS, noise=0.1):
    """`luck` is chance alone, and `noise` of the other labels are too."""
    generator = random.Random(seed)
    cases = []
    for _ in range(count):
        topic = generator.choice(list(WORDS))
        state = " ".join(generator.choices(WORDS[topic].split(), k=12))
        said = generator.choice(list(WORDS)) if generator.random() < noise else topic
        luck = generator.choices(range(3), [6, 3, 1])[0]
        labels = {"topic": said, "code": said == "code", "luck": luck}
        cases.append(
            {"state": state, "questions": questions, "labels": {q: labels[q] for q in questions}}
        )
    return cases


def write(path, cases):
    path.write_text("".join(json.dumps(case) + "\n" for case in cases))
    return path


def succeed(*arguments):
    done = canvass(*arguments)
    assert done.returncode == 0, done.stderr
    return done


def evaluate(*arguments):
    return json.loads(succeed("eval", "--json", *arguments).stdout)


def answers(path, *flags):
    lines = succeed("batch", path, *flags).stdout.splitlines()
    return [json.loads(line)["answers"] for line in lines]


def distribution(answer):
    if "noul" in answer:
        return {True: answer["noul"], False: 1 - answer["noul"]}
    return {int(k) if "score" in answer else k: p for k, p in answer["probabilities"].items()}
