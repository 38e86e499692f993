"""The playground, in headless Chromium. Set CANVASS_SCREENSHOTS to a folder to keep pictures."""

import contextlib
import functools
import http.server
import json
import os
import shutil
import sys
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.deploy.programs import run
from tests.support import cases
from tests.support.client import ask, metric, probabilities
from tests.support.processes import run_server

MARKUP = """<img src=x onerror="document.title='run'"><b>it's</b> $(echo a) `b` \\n &amp; null"""
DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 360, "height": 740}
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if not path:
        pytest.skip("Chromium is not on PATH; see tests/deploy/tools.sh")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@contextlib.contextmanager
def opened(browser, server, viewport=DESKTOP):
    """The page, which must raise no error and ask nothing of any other server."""
    with browser.new_context(viewport=viewport, permissions=["clipboard-read"]) as context:
        page, faults, urls = context.new_page(), [], []
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda m: "Security Policy" in m.text and faults.append(m.text))
        page.on("request", lambda request: urls.append(request.url))
        page.goto(server.url)
        yield page
    assert faults == []
    assert [url for url in urls if not url.startswith(f"{server.url}/")] == []


@pytest.fixture
def page(browser, server):
    with opened(browser, server) as page:
        expect(page.locator("#plot svg")).to_have_count(2)
        yield page


def press_ask(page):
    """The request that the page sent, and the reply."""
    with page.expect_response("**/v1/systemone") as exchange:
        page.click("#ask")
    expect(page.locator("#status")).to_contain_text("Answered")
    return exchange.value.request.post_data_json, exchange.value.json()


def type_markup(page):
    page.fill("#state", MARKUP + "\nnull")
    for field in page.locator(".question .instructions, .outcome:first-child input").all():
        field.fill(MARKUP)
    page.locator(".name").nth(1).fill("__proto__")


def test_the_bars_are_the_servers_probabilities(page, server):
    page.get_by_label("Remove this question").first.click()
    page.get_by_text("+ Yes/no").click()
    page.keyboard.type("Is it late?")
    request, reply = press_ask(page)
    assert request["questions"]["q3"] == {"type": "noul", "instructions": "Is it late?"}
    *shares, yes = probabilities(ask(server, request)).values()
    widths = page.locator("#answers .fill").evaluate_all(
        "bars => bars.map(bar => bar.offsetWidth / bar.parentNode.offsetWidth)"
    )
    figures = [float(text[:-1]) for text in page.locator("#answers .figure").all_inner_texts()]
    assert widths == pytest.approx([*shares, yes, 1 - yes], abs=0.01)
    assert figures == pytest.approx([100 * p for p in (*shares, yes, 1 - yes)], abs=0.07)
    trace = reply["x_trace"]
    expect(page.locator("#reason")).to_have_text(f"{trace['strategy']}: {trace['reason']}")


def test_each_strategy_has_a_line_and_can_be_forced(page):
    names = page.locator("#strategy option").all_inner_texts()[1:]
    assert sorted(names) == ["fork_kv", "single_pass"]
    expect(page.locator("#plot figure").first.locator("polyline")).to_have_count(2)
    for name in names:
        page.select_option("#strategy", name)
        press_ask(page)
        expect(page.locator("#reason")).to_have_text(f"{name}: forced by the request")


def test_markup_stays_text(page):
    type_markup(page)
    request, _ = press_ask(page)
    assert request["state"] == MARKUP + "\nnull"
    assert list(request["questions"]["q2"]["criteria"]) == [MARKUP, "__proto__", "technical"]
    assert page.locator("#answers h3").all_text_contents() == [MARKUP] * 3
    assert page.locator("#answers .label").all_text_contents().count(MARKUP) == 2

    page.locator(".name").nth(1).fill(MARKUP)
    page.click("#ask")
    expect(page.locator("#error")).to_contain_text("two options of the same name")
    page.check("#state-is-json")
    page.locator(".name").nth(1).fill("other")
    page.click("#ask")
    expect(page.locator("#error")).to_contain_text("not JSON")
    assert page.locator("main img, main b").count() == 0
    assert page.title() == "Canvass playground"


def test_the_servers_complaint_is_shown(page):
    page.get_by_text("+ Choice").click()
    page.click("#ask")
    expect(page.locator("#error")).to_contain_text("q4")


@pytest.mark.parametrize("state_is_json", [False, True])
def test_the_copied_code_runs_and_gets_the_same_answers(page, server, state_is_json):
    type_markup(page)
    page.select_option("#strategy", "fork_kv")
    if state_is_json:
        page.check("#state-is-json")
        page.fill("#state", '{"b": null, "2": 12345678901234567891, "1": "it\'s"}')
    _, reply = press_ask(page)

    def copied(language):
        page.select_option("#language", language)
        page.click("#copy")
        expect(page.locator("#copy")).to_have_text("Copied")
        return page.evaluate("navigator.clipboard.readText()")

    expected = probabilities(reply)
    for command in (["bash", "-c", copied("curl")], [sys.executable, "-c", copied("Python")]):
        assert probabilities(json.loads(run(*command))) == pytest.approx(expected, abs=1e-4)
    over_grpc = run("bash", "-c", copied("grpcurl"), env={"CANVASS_SERVER": server.address})
    yes_no, choice, score = json.loads(over_grpc)["answers"]
    shares = [option["probability"] for option in choice["choice"]["probabilities"]]
    found = [yes_no["yes_no"]["probability"], *shares, *score["score"]["probabilities"]]
    assert found == pytest.approx(list(expected.values()), abs=1e-4)


def test_a_key_is_asked_for_and_kept_out_of_the_code(browser, tiny_model, tmp_path):
    (tmp_path / "keys").write_text("sesame\n")
    with (
        run_server(f"--model={tiny_model}", f"--api-keys={tmp_path}/keys") as server,
        opened(browser, server) as page,
    ):
        expect(page.locator("#error")).to_contain_text("API key")
        page.fill("#key", "sesame")
        page.locator("#key").blur()
        expect(page.locator("#plot svg")).to_have_count(2)
        press_ask(page)
        code = page.inner_text("#code")
        assert "sesame" not in code
        assert "answers" in json.loads(run("bash", "-c", code, env={"CANVASS_API_KEY": "sesame"}))


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_it_fits_the_screen(browser, server, viewport):
    with opened(browser, server, viewport) as page:
        page.locator(".instructions").first.fill("Unbroken" * 20)
        press_ask(page)
        expect(page.locator("#answers h3").first).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]
        if folder := os.environ.get("CANVASS_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/playground-{viewport['width']}.png", full_page=True)


@pytest.fixture
def other_site(tmp_path):
    (tmp_path / "index.html").write_text("<title>Another site</title>")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


CALL_FROM_A_PAGE = """async (url) => {
  const body = JSON.stringify({state: "s", questions: {q: {type: "noul", instructions: "So?"}}});
  const headers = {"Content-Type": "application/json", Authorization: "Bearer any"};
  const tries = [
    ["/v1/systemone", {method: "POST", body, headers}],
    ["/v1/systemone", {method: "POST", body}],
    ["/v1/systemone", {method: "POST", body, mode: "no-cors"}],
    ["/v1/models", {}],
    ["/v1/models", {mode: "no-cors"}],
  ];
  const read = ([path, how]) => fetch(url + path, how).then((reply) => reply.text(), () => "");
  return (await Promise.all(tries.map(read))).map(Boolean);
}"""


def test_a_page_from_another_origin_can_neither_call_nor_read(browser, server, other_site):
    calls = metric(server, "requests_total")
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(other_site)
        assert page.evaluate(CALL_FROM_A_PAGE, server.url) == [False] * 5
    assert metric(server, "requests_total") == calls


def test_a_page_whose_name_points_at_loopback_is_refused(browser, server):
    with browser.new_context() as context:
        assert (
            context.new_page().goto(server.url.replace("127.0.0.1", "other.localhost")).status
            == 403
        )


def test_a_page_from_an_allowed_origin_can_do_both(browser, tiny_model, other_site):
    with (
        run_server(f"--model={tiny_model}", f"--allow-origin={other_site}") as server,
        browser.new_context() as context,
    ):
        page = context.new_page()
        page.goto(other_site)
        assert page.evaluate(CALL_FROM_A_PAGE, server.url) == [True, True, False, True, False]
        assert metric(server, "questions_total") == 3


def test_a_set_is_asked_by_name_and_its_cautions_show(browser, server, tiny_model, tmp_path):
    questions = {"code": {"type": "noul", "instructions": "Is the customer asking for a refund"}}
    labelled = cases.write(tmp_path / "train.jsonl", cases.make(40, 1, questions))
    path = tmp_path / "set.json"
    cases.succeed("calibrate", labelled, f"--server={server.address}", "--name=refunds", "-o", path)
    with (
        run_server(f"--model={tiny_model}", f"--calibration={path}") as own,
        opened(browser, own) as page,
    ):
        press_ask(page)
        expect(page.locator(".caution")).to_contain_text(
            "of set refunds, but its instructions differ"
        )
        page.select_option("#set", "refunds")
        request, _ = press_ask(page)
        assert set(request) == {"state", "x_set"}
        expect(page.locator(".caution")).to_have_text("It abstains, as unfamiliar.")


def load_file(page, contents):
    file = {"name": "q.json", "mimeType": "application/json", "buffer": contents.encode()}
    page.set_input_files("#file", file)


def test_a_file_of_questions_is_asked_as_it_is_and_outlasts_a_reload(page):
    questions = {
        "late": {
            "type": "noul",
            "instructions": MARKUP,
            "criteria": {"true": "Late", "false": None},
        },
        "team": {"type": "choice", "criteria": {"b": "Second", "a": None}},
        "mood": {"type": "score", "instructions": "How?", "criteria": ["low", "high"]},
    }
    load_file(page, "\ufeff" + json.dumps({"questions": questions}))
    expect(page.get_by_label("If yes")).to_have_value("Late")
    page.fill("#state", "Kept.")
    load_file(page, json.dumps({"q": {"type": "noul", "instructions": {"a": 1}}}))
    expect(page.locator("#error")).to_contain_text('q.json was not loaded: question "q" has JSON')
    page.reload()
    request, _ = press_ask(page)
    assert request == {"state": "Kept.", "questions": questions}


def test_it_shows_the_prompts_as_text(page):
    type_markup(page)
    page.get_by_text("What the model reads").click()
    expect(page.locator("#prompts pre")).to_have_count(3)
    expect(page.locator("#prompts pre").first).to_contain_text(MARKUP)
    expect(page.locator("#prompts img")).to_have_count(0)


def test_a_multi_question_marks_the_labels_that_hold(page):
    question = {"type": "multi", "instructions": "Which?", "criteria": dict.fromkeys("abcdef")}
    question |= {"threshold": 0.25, "min": 1, "max": 2}
    load_file(page, json.dumps({"t": question}))
    expect(page.locator(".question")).to_have_count(1)
    request, reply = press_ask(page)
    assert request["questions"] == {"t": question}
    expect(page.locator("#answers .label")).to_have_count(6)
    marked = page.locator("#answers .marked .label").all_inner_texts()
    assert marked == sorted(reply["answers"]["t"]["selected"])


def test_the_grpcurl_command_keeps_what_a_loaded_question_says(page, server):
    questions = {
        "n": {"type": "noul", "criteria": {"true": "It is late", "false": "It is on time"}},
        "t": {"type": "multi", "criteria": dict.fromkeys("abc"), "threshold": 0, "max": 2},
    }
    load_file(page, json.dumps({k: q | {"instructions": "Well?"} for k, q in questions.items()}))
    expect(page.locator(".question")).to_have_count(2)
    answers = press_ask(page)[1]["answers"]
    page.select_option("#language", "grpcurl")
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    command = page.evaluate("navigator.clipboard.readText()")
    over_grpc = run("bash", "-c", command, env={"CANVASS_SERVER": server.address})
    yes_no, multi = json.loads(over_grpc)["answers"]
    assert yes_no["yes_no"]["probability"] == pytest.approx(answers["n"]["noul"], abs=1e-9)
    assert multi["multi"]["selected"] == answers["t"]["selected"]
    assert len(answers["t"]["selected"]) == 2
