// Wires the page to the server. Paths are relative, so that it also works under a proxy's prefix.
import { drawAnswers, drawTrace } from "./answers.js";
import { LANGUAGES } from "./code.js";
import { byId, html } from "./dom.js";
import { addQuestion, loadQuestions, offer, readRequest, restoreForm, saveForm } from "./editor.js";
import { drawPlot } from "./plot.js";

const server = { url: new URL("v1/systemone", location.href).href, needsKey: false };

function describe(detail) {
  if (Array.isArray(detail)) return detail.map((fault) => fault.msg).join("; ");
  return detail?.message ?? detail;
}

async function call(path, body, signal) {
  const key = byId("key").value.trim();
  const headers = { "Content-Type": "application/json" };
  if (key) headers.Authorization = `Bearer ${key}`;
  const response = await fetch(path, { method: body ? "POST" : "GET", body, headers, signal });
  if (response.ok) return response.json();
  if (response.status === 401 || response.status === 403) {
    server.needsKey = true;
    byId("key-field").hidden = false;
    showCode();
  }
  const failure = await response.json().catch(() => ({})); // A proxy's error may not be JSON.
  throw new Error(describe(failure.detail) ?? `The server answered ${response.status}.`);
}

function showError(error) {
  byId("error").hidden = !error;
  const unreachable = error instanceof TypeError ? "The server cannot be reached: " : "";
  byId("error").textContent = error ? unreachable + error.message : "";
}

function showCode() {
  try {
    byId("code").textContent = LANGUAGES[byId("language").value](readRequest(), server);
  } catch (error) {
    byId("code").textContent = error.message;
  }
  byId("copy").textContent = "Copy";
}

let sets = [];

function questionsOf({ fields }) {
  return fields.questions ?? sets.find((set) => set.name === fields.x_set).questions;
}

function showSet() {
  byId("set-field").hidden = sets.length === 0;
  byId("questions").hidden = byId("more-questions").hidden = Boolean(byId("set").value);
}

async function showPlot(request, signal) {
  const predictions = await call("playground/crossovers", request.body, signal);
  const asked = Object.keys(questionsOf(request)).length;
  byId("plot").replaceChildren(...drawPlot(predictions, asked));
  byId("plot-section").hidden = false;
  offer("strategy", predictions.strategies.map((name) => name.split("/")[0]));
}

async function discover() {
  showError(null);
  try {
    const listed = await call("v1/models");
    sets = listed.x_sets ?? [];
    offer("model", listed.models.map((model) => model.name));
    offer("set", sets.map((set) => set.name));
    showSet();
    await showPlot(readRequest());
  } catch (error) {
    showError(error);
  }
}

let running = new AbortController();

async function ask() {
  running.abort(); // The server then stops that request's work.
  const { signal } = (running = new AbortController());
  showError(null);
  byId("results").classList.add("stale");
  byId("status").textContent = "Asking…";
  try {
    const request = readRequest();
    const start = performance.now();
    const reply = await call(server.url, request.body, signal);
    const took = Math.round(performance.now() - start);
    byId("answers").replaceChildren(...drawAnswers(questionsOf(request), reply.answers));
    byId("trace").replaceChildren(...drawTrace(reply));
    byId("trace-section").hidden = false;
    byId("results").classList.remove("stale");
    const { top } = byId("results").getBoundingClientRect();
    if (top < 0 || top > innerHeight / 2) byId("results").scrollIntoView();
    await Promise.all([showPlot(request, signal), showPrompts()]);
    byId("status").textContent = `Answered in ${took} ms`;
  } catch (error) {
    if (signal.aborted) return;
    byId("status").textContent = "";
    showError(error);
  }
}

async function showPrompts() {
  if (!byId("prompt-section").open) return;
  try {
    const prompts = Object.entries(await call("playground/prompts", readRequest().body));
    byId("prompts").replaceChildren(
      ...prompts.flatMap(([id, text]) => [html("h3", {}, id), html("pre", {}, text)]),
    );
  } catch (error) {
    byId("prompts").textContent = error.message;
  }
}

async function loadFile() {
  const [file] = byId("file").files;
  try {
    loadQuestions(await file.text());
    showError(null);
  } catch (error) {
    showError(new Error(`${file.name} was not loaded: ${error.message}`));
  }
  byId("file").value = "";
}

async function copy() {
  getSelection().selectAllChildren(byId("code"));
  try {
    await navigator.clipboard.writeText(byId("code").textContent);
    byId("copy").textContent = "Copied";
  } catch {
    // A page served in plain HTTP from another machine has no clipboard API.
    byId("copy").textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  }
}

byId("language").append(...Object.keys(LANGUAGES).map((name) => html("option", {}, name)));
byId("language").addEventListener("change", showCode);
byId("copy").addEventListener("click", copy);
byId("key").addEventListener("change", discover);
byId("set").addEventListener("change", showSet);
byId("model").addEventListener("change", discover);
byId("request").addEventListener("input", showCode);
byId("request").addEventListener("submit", (event) => {
  event.preventDefault();
  ask();
});
byId("request").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  ask();
});
for (const button of document.querySelectorAll("[data-add]")) {
  button.addEventListener("click", () => addQuestion(button.dataset.add).focus());
}
byId("load").addEventListener("click", () => byId("file").click());
byId("file").addEventListener("change", loadFile);
byId("prompt-section").addEventListener("toggle", showPrompts);
restoreForm();
byId("request").addEventListener("input", saveForm);
discover();
