"""Answers from `transformers`: one ordinary run per prompt, written as docs/prompts.md says."""

import json

import torch
import transformers

from tests.support import models


def text(content):
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)


def wording(question, rotation=0):
    """The question's text, the start of the reply, and each outcome's spellings."""
    asked, criteria = question.get("instructions"), question.get("criteria") or {}
    if question["type"] == "noul":
        lines = [f"Answer yes or no. {text(asked or '')}".strip()]
        for word, key in (("Yes", "true"), ("No", "false")):
            lines += [f"{word} means: {text(criteria[key])}"] if key in criteria else []
        return lines, "", {"yes": ["Yes", "yes"], "no": ["No", "no"]}
    tail = ["", text(asked)] if asked else [""]
    if question["type"] == "choice":
        names = sorted(criteria)[rotation:] + sorted(criteria)[:rotation]
        spelt = {name: json.dumps(name, ensure_ascii=False)[1:-1] for name in names}
        lines = [
            f"- {s}: {text(criteria[n])}" if criteria[n] else f"- {s}" for n, s in spelt.items()
        ]
        return (
            ["Options:", *lines, *tail, "Answer with the name of one option."],
            'The best option is "',
            {name: [f'{s}"', f'{s}".'] for name, s in spelt.items()},
        )
    digits = "0123456789" if len(criteria) == 10 else "123456789"[: len(criteria)]
    lines = [f"{digit}: {text(level)}" for digit, level in zip(digits, criteria, strict=True)]
    ending = f"Answer with a number from {digits[0]} (lowest) to {digits[-1]} (highest)."
    return ["Scale:", *lines, *tail, ending], "", {str(i): [d] for i, d in enumerate(digits)}


class Reference:
    def __init__(self, folder):
        self.tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
        self.model = models.load(folder)

    def label_logits(self, prompt, labels):
        return self.model(torch.tensor([prompt]), logits_to_keep=1).logits[0, -1, labels]

    def greedy(self, message, count):
        """The tokens of the reply."""
        prompt = (
            self.tokenizer.bos_token + message
            if self.tokenizer.chat_template is None
            else self.prompt(message)
        )
        ids = torch.tensor([self.encode(prompt)])
        output = self.model.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=count, do_sample=False
        )
        return output[0, ids.shape[1] :].tolist()

    def encode(self, string):
        return self.tokenizer.encode(string, add_special_tokens=False)

    def prompt(self, message):
        template = self.tokenizer.chat_template
        if template is None:
            return self.tokenizer.bos_token + message + " Answer:\n"
        turns = [{"role": "user", "content": message}]
        if "SmolLM" not in template:  # That one adds its own.
            turns.insert(0, {"role": "system", "content": "You are a helpful assistant."})
        return self.tokenizer.apply_chat_template(
            turns, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )

    def distribution(self, prompt, labels):
        """Follows every (outcome, tokens) label, one token and one run at a time."""
        if len({outcome for outcome, _ in labels}) == 1:
            return {labels[0][0]: torch.tensor(1.0)}
        allowed = sorted({tokens[0] for _, tokens in labels})
        shares = [1.0]
        if len(allowed) > 1:
            shares = self.label_logits(prompt, allowed).double().softmax(0)
        result = {}
        for token, share in zip(allowed, shares, strict=True):
            rest = [(outcome, tokens[1:]) for outcome, tokens in labels if tokens[0] == token]
            for outcome, p in self.distribution([*prompt, token], rest).items():
                result[outcome] = result.get(outcome, 0) + share * p
        return result

    def exchange(self, state, question, questions_first=False, rotation=0):
        """The prompt's tokens, and each (outcome, tokens) label."""
        lines, reply, spellings = wording(question, rotation)
        fenced = ["Text:", '"""', text(state), '"""']
        parts = [*lines, "", *fenced] if questions_first else [*fenced, "", *lines]
        labels = [(o, self.encode(s)) for o, each in spellings.items() for s in each]
        return self.encode(self.prompt("\n".join(parts)) + reply), labels

    @torch.no_grad()
    def probabilities(self, request, **reading):
        result = {}
        for name, question in request["questions"].items():
            found = self.distribution(*self.exchange(request["state"], question, **reading))
            if question["type"] == "noul":
                del found["no"]
            result |= {(name, outcome): float(p) for outcome, p in found.items()}
        return result
