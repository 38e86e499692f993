"""Chat templates against `transformers`."""

import json
import shutil

import pytest
import transformers

from tests.oracle.reference import Reference
from tests.oracle.test_probabilities import REQUEST, largest_error
from tests.support import chat, models
from tests.support.client import ask, assert_fails, canvass, generate, probe
from tests.support.processes import run_server

SYSTEM = {"role": "system", "content": " Be brief. /no_think\n"}
USER = {"role": "user", "content": ' Is "café" <b>open</b>?\n'}
REPLY = {"role": "assistant", "content": "<think>\nHm.\n</think>\n\nYes."}
CHATS = [[SYSTEM, USER], [USER], [SYSTEM, USER, REPLY], [USER, REPLY, USER]]

# Between them these use what the published templates of the supported families do.
CONSTRUCTS = {
    "white space": "{# note #}\n  {% for m in messages %}\n  a {{- m.role -}} b\n  {% if true %}\n"
    "c\n  {% endif -%}\n\n{% endfor %}\n{#- note -#}\n end\n",
    "loop": "{% for m in messages if m.role != 'tool' %}{{ loop.index0 }}{{ loop.index }}"
    "{{ loop.first }}{{ loop.last }}{{ loop.length }}{{ loop.revindex }}"
    "{% if loop.previtem %}{{ loop.previtem.role }}{% endif %}"
    "{% if not loop.last %}{{ loop.nextitem.role }}{% endif %}{% else %}none{% endfor %}",
    "break and continue": "{% for i in range(5, -1, -1) %}{% if i % 2 %}{% continue %}"
    "{% elif i < 1 %}{% break %}{% endif %}{{ i }}{% endfor %}",
    "namespace": "{% set ns = namespace(n=0, last=messages | length - 1) %}{% set x = 1 %}"
    "{% for m in messages[::-1] %}{% set ns.n = ns.n + loop.index0 %}{% set x = 2 %}{% endfor %}"
    "{{ ns.n }} {{ ns.last }} {{ x }}",
    "macro": "{% macro show(m, end='.', deep=false) %}{{ m['role'] }}{% if deep %}{{ show(m) }}"
    "{% endif %}{{ end }}{% endmacro %}{{ show(messages[0], deep=true) | trim }}"
    "{{ show(messages[-1], '!') }}",
    "block set": "{% set text %} {{ messages[0].content }} {% endset %}[{{ text | trim }}]",
    "generation": "{% generation %}{{ messages[-1].content }}{% endgeneration %}",
    "slices": "{{ messages[1:] | length }}{{ messages[:] | length }}{{ messages[0].content[:4] }}"
    "{{ messages[-1].content[-2:] }}",
    "string methods": "{% set c = messages[-1].content %}"
    "{{ c.split('</think>')[-1].lstrip('\\n') }}"
    "{{ c.rstrip().replace('e', 'E').strip(' I') }}{{ c.startswith(' Is') }}{{ c.endswith('.') }}",
    "tests": "{% for v in [messages, messages[0], 's', 1, 1.5, none, true, missing] %}"
    "{{ v is string }}{{ v is mapping }}{{ v is none }}{{ v is defined }}{{ v is undefined }}"
    "{{ v is true }}{{ v is false }}{{ v is boolean }}{% endfor %}{{ messages is iterable }}"
    "{{ messages is sequence }}{{ 1 is number }}{{ tools is not none }}",
    "operators": "{{ 'a' ~ 1 + 2 if false else 'b' ~ 3 }}{{ 7 // 2 }}{{ 'ab' * 2 }}"
    "{{ missing or 'x' }}"
    "{{ 'think' in messages[-1].content }}{{ 'role' in messages[0] }}{{ 'x' not in missing }}"
    "{{ (1 == 1) != (2 % 2 == 0) }}{{ messages[0].role in ('system', 'developer') }}",
    "filters": "{{ messages | selectattr('role', 'equalto', 'user') | list | length }}"
    "{{ messages | rejectattr('role', 'equalto', 'user') | map(attribute='role') | join(', ') }}"
    "{{ ['a', 'b'] | reject('equalto', 'a') | join }}{{ missing | default('d') | upper }}"
    "{{ 5 | string | safe }}{{ (messages | first).role | capitalize }}{{ (messages | last).role }}",
    "objects": "{% for k, v in messages[0] | dictsort %}{{ k }}={{ v }}{% endfor %}"
    "{% for k, v in messages[0].items() %}{{ k }}{% endfor %}"
    "{% for k, v in {'b': 1} | items %}{{ k }}{{ v }}{% endfor %}"
    "{{ messages[0].get('name', 'nobody') }}{{ messages[0].get('tool_calls') is none }}",
    "json": "{{ messages | tojson }}{{ messages[0] | tojson(indent=4) }}",
    "date": "{% if strftime_now is defined %}{{ strftime_now('%d %b %Y, %B %d') }}{% endif %}",
}


def assert_renders_alike(tokenizer, source, tmp_path):
    asked = [
        {
            "add_generation_prompt": messages[-1] != REPLY,
            "enable_thinking": thinking,
            "messages": messages,
        }
        for messages in CHATS
        for thinking in (False, True)
    ]
    (tmp_path / "template.jinja").write_text(source)
    given = tokenizer.special_tokens_map | {"tools": None, "documents": None}
    ours = probe("render", tmp_path / "template.jinja", [given | each for each in asked])
    assert ours == [
        tokenizer.apply_chat_template(
            each.pop("messages"), chat_template=source, tokenize=False, **each
        )
        for each in asked
    ]


@pytest.mark.parametrize("construct", CONSTRUCTS)
def test_a_construct(construct, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "KIR-14")  # The time zone must not show in a prompt.
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(tiny_model)
    assert_renders_alike(tokenizer, CONSTRUCTS[construct], tmp_path)


@pytest.mark.parametrize("model", [models.SMALLEST_REAL_MODEL, *models.REAL_MODELS])
def test_a_published_template(model, tmp_path):
    models.download(model, "tokenizer.json")
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    assert_renders_alike(tokenizer, tokenizer.chat_template, tmp_path)


@pytest.fixture
def folder(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "model")


def shown_prompt(*flags):
    done = canvass("ask", "--state=Late", "--yes-no=So?", "--show-prompt", *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout.split("\n", 1)[1].split("\n=== labels")[0]


@pytest.mark.parametrize(
    "source",
    [
        chat.CHATML + "<think></think>",
        chat.CHATML.replace("'\\n' + m.content", "'<|im_sep|>' + m.content"),
        "{{ bos_token }}" + chat.CHATML,
    ],
    ids=["a thought without line breaks", "another separator", "a start token"],
)
def test_a_template_that_only_resembles_chatml(source, folder):
    (folder / "chat_template.jinja").write_text(source)
    config = json.loads((folder / "tokenizer_config.json").read_text())
    (folder / "tokenizer_config.json").write_text(json.dumps(config | {"bos_token": "<think>"}))
    reference = Reference(folder)
    prompt, _ = reference.exchange("Late", {"type": "noul", "instructions": "So?"})
    with run_server(f"--model={folder}", "--dtype=f32", "--threads=1") as server:
        assert largest_error(server, reference.probabilities(REQUEST)) < 1e-4
        assert reference.encode(shown_prompt(f"--server={server.address}")) == prompt


def test_a_thought_that_is_always_opened_is_closed(folder):
    (folder / "chat_template.jinja").write_text(chat.CHATML + "{{ '<think>\\n' }}")
    assert "assistant\n<think>\n\n</think>\n\nBased on" in shown_prompt(f"--model={folder}")


def test_a_processors_template_is_found(folder):
    (folder / "chat_template.jinja").unlink()
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": chat.CHATML}))
    assert "<|im_end|>\n<|im_start|>assistant\nBased on" in shown_prompt(f"--model={folder}")


def test_another_template_gives_another_revision(server, tiny_model, tmp_path):
    (tmp_path / "own.jinja").write_text("USER: {{ messages[-1].content }} BOT:", "utf-8-sig")
    with run_server(f"--model={tiny_model}", f"--chat-template={tmp_path}/own.jinja") as other:
        prompt = shown_prompt(f"--server={other.address}")
        assert prompt.startswith("USER: ") and " BOT:Based on" in prompt
        revision = ask(other, REQUEST)["x_revision"]
    assert revision.startswith(ask(server, REQUEST)["x_revision"] + "+")
    assert "<|im_start|>" not in shown_prompt(f"--model={tiny_model}", "--chat-template=none")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (" \n", "the chat template is empty"),
        ("{% for m in messages %}", "cannot be rendered"),
        ("{{ raise_exception('tools only') }}", "tools only"),
        ("{{ messages | no_such_filter }}", "no_such_filter"),
        ("{%+ if true %}{% endif %}", "cannot be rendered"),
        ("Hello", "shows it 0 times"),
        ("{{ messages[-1].content | upper }}", "shows it 0 times"),
        ("{{ messages[-1].content * 2 }}", "shows it 2 times"),
    ],
)
def test_a_template_that_cannot_be_used(source, message, folder):
    (folder / "chat_template.jinja").write_text(source)
    assert_fails(canvass("serve", "--port=0", f"--model={folder}"), message, "--chat-template")


def test_a_reply_stops_at_the_token_that_ends_a_turn(folder, server):
    """The model is given a template that ends a turn with the first token that it writes."""
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    [first] = generate(server, prompt_tokens=[5, 6, 7], max_new_tokens=1)["tokens"]
    [end] = [token for token in tokenizer["added_tokens"] if token["content"] == "<|im_end|>"]
    end["id"] = first
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "generation_config.json").unlink()
    with run_server(f"--model={folder}", "--dtype=f32", "--threads=1") as other:
        reply = generate(other, prompt_tokens=[5, 6, 7], max_new_tokens=5)
    assert (reply["tokens"], reply["finish_reason"]) == ([first], "stop")
