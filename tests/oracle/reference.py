"""Answers from `transformers`: one ordinary run per prompt, written as docs/prompts.md says."""

import json
import re

import jinja2
import torch
import transformers

from tests.support import chat, models


def text(content):
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)


def indexed(value, key=""):
    """JSON with each array's key and index before its items."""
    if isinstance(value, list):
        return f"[{', '.join(f'{key}[{i}]: {indexed(item)}' for i, item in enumerate(value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{indexed(k)}: {indexed(v, k)}' for k, v in value.items())}}}"
    return json.dumps(value, ensure_ascii=False)


def fenced(state, version=3):
    shown = text(state) if version == 1 or isinstance(state, str) else indexed(state)
    return f'Text:\n"""\n{shown.rstrip()}\n"""'


def padded(name):
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name)


def list_items(name, description):
    items = [item.strip() for item in re.split(r"[,;:](?=\s|$)|[()\n]", description)]
    qualified = re.search(r"\b(not|except|but) |\{", description.lower())
    if qualified or max(len(one.encode()) for one in [name, *items]) > 48:
        return []
    return [item for item in items if item not in ("", ".")]


def example_rounds(options):
    """`options` has each name, its spelling and its description, as they are listed."""
    itemised = [(i, s) for n, s, d in options for i in list_items(n, d) or [d or n]]
    examples = itemised if len(itemised) <= 100 else [(d or n, s) for n, s, d in options]
    rounds = []
    for stride in (40503, 27145) if len(examples) <= 100 else (40503,):
        by_place = {i * stride % 65536: one for i, one in enumerate(examples, 1)}
        rounds.append([f'{t}: this falls under "{s}"' for _, (t, s) in sorted(by_place.items())])
    return rounds


def wording(question, rotation=0, version=3, first=False):
    """The question's lines, those that follow the state if the question comes `first`, the start
    of the reply, and each outcome's spellings."""
    asked, criteria = question.get("instructions"), question.get("criteria") or {}
    if question["type"] == "noul":
        lead = "Answer yes or no." if version == 1 else "Question:" if asked else ""
        lines = [f"{lead} {text(asked or '')}".strip()]
        for word, key in (("Yes", "true"), ("No", "false")):
            lines += [f"{word} means: {text(criteria[key])}"] if key in criteria else []
        reply = "" if version == 1 else 'Based on the text, the answer is "'
        return lines, [], reply, {"yes": ["Yes", "yes"], "no": ["No", "no"]}
    tail = ["", text(asked)] if asked else [""]
    if question["type"] == "choice":
        names = sorted(criteria, key=None if version == 1 else padded)
        spelt = {
            n: json.dumps(n, ensure_ascii=False)[1:-1] for n in names[rotation:] + names[:rotation]
        }
        described = {s: f": {text(criteria[n])}" if criteria[n] else "" for n, s in spelt.items()}
        spellings = {name: [f'{s}"', f'{s}".'] for name, s in spelt.items()}
        if first and version > 1:
            listed = [f'"{name}"{rest}' for name, rest in described.items()]
            lines = [*tail[1:], ""] if asked else []
            lines += ["Options, each with what it covers:", *listed, ""]
            if version > 2:
                options = [(n, s, text(criteria[n] or "")) for n, s in spelt.items()]
                headings = ["The options again:", "Once more:"]
                for heading, examples in zip(headings, example_rounds(options), strict=False):
                    lines += [heading, *examples, ""]
                return lines, [], 'This falls under "', spellings
            lines += ["The options again:", *reversed(listed), ""]
            reminder = ["", "Which option covers this text? Go by the descriptions."]
            return lines, reminder, 'Going by the descriptions, it falls under "', spellings
        lines = ["Options:", *(f"- {name}{rest}" for name, rest in described.items()), *tail]
        return (
            [*lines, "Answer with the name of one option."],
            [],
            'The best option is "',
            spellings,
        )
    digits = "0123456789" if len(criteria) == 10 else "123456789"[: len(criteria)]
    lines = [f"{digit}: {text(level)}" for digit, level in zip(digits, criteria, strict=True)]
    ending = f"Answer with a number from {digits[0]} (lowest) to {digits[-1]} (highest)."
    return ["Scale:", *lines, *tail, ending], [], "", {str(i): [d] for i, d in enumerate(digits)}


def comes_first(state, question):
    """The default layout from format 2 on."""
    options = question["criteria"] if question["type"] == "choice" else {}
    parts = [question.get("instructions"), *options, *options.values()]
    length = sum(len(text(part or "").encode()) for part in parts)
    return len(options) >= 8 and len(text(state).encode()) <= length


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

    def encode_after(self, token, string):
        """Some tokenizers put a space at the start of a text, or after an added token."""
        anchor = str(self.tokenizer.added_tokens_decoder.get(token, "\0"))
        return self.encode(anchor + string)[len(self.encode(anchor)) :]

    def prompt(self, message):
        template = self.tokenizer.chat_template
        if template is None:
            return self.tokenizer.bos_token + message + " Answer:\n"
        own = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
        system = own if own in template else "You are a helpful assistant."
        turns = [{"role": "system", "content": system}, {"role": "user", "content": message}]
        flags = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
        try:
            return self.tokenizer.apply_chat_template(turns, **flags)
        except jinja2.TemplateError:  # It takes no system turn.
            return self.tokenizer.apply_chat_template(turns[1:], **flags)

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

    def exchange(self, state, question, questions_first=None, rotation=0, version=3):
        """The prompt's tokens, and each (outcome, tokens) label."""
        if questions_first is None:
            questions_first = version > 1 and comes_first(state, question)
        lines, reminder, reply, spellings = wording(question, rotation, version, questions_first)
        shown = fenced(state, version)
        parts = [*lines, "", shown, *reminder] if questions_first else [shown, "", *lines]
        prompt = self.prompt("\n".join(parts))
        lead = " " * (self.tokenizer.chat_template == chat.INSTRUCT)
        tokens = self.encode(prompt + lead + reply if reply else prompt)
        lead = "" if reply else lead
        return tokens, [
            (outcome, self.encode_after(tokens[-1], lead + spelling))
            for outcome, each in spellings.items()
            for spelling in each
        ]

    @torch.no_grad()
    def probabilities(self, request, **reading):
        result = {}
        for name, question in request["questions"].items():
            found = self.distribution(*self.exchange(request["state"], question, **reading))
            if question["type"] == "noul":
                del found["no"]
            result |= {(name, outcome): float(p) for outcome, p in found.items()}
        return result
