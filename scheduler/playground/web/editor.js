// The form, and the request that it stands for.
import { byId, html } from "./dom.js";

const KINDS = { noul: "Yes/no", choice: "Choice", score: "Score", multi: "Multi" };
const SELECTION = { threshold: "Threshold", min: "At least", max: "At most" };

function changed() {
  byId("request").dispatchEvent(new Event("input"));
}

function field(name, label, value = "") {
  const attributes = { class: name, "aria-label": label, placeholder: label };
  return html("input", { ...attributes, value, autocomplete: "off" });
}

function removable(element, label) {
  const click = () => {
    element.remove();
    changed();
  };
  return html("button", { type: "button", class: "remove", "aria-label": label, click }, "×");
}

function outcomeRow(type, name, description) {
  const row = html("div", { class: "row outcome" });
  if (type !== "score") {
    row.append(field("name", "Option", name), field("description", "Description", description));
  } else {
    row.append(field("name", "Level", name));
  }
  row.append(removable(row, "Remove this outcome"));
  return row;
}

// Each of `outcomes` is [name, description]. Those of a yes/no question are shown if it has any.
// `selection` has a multi question's threshold, min and max.
export function addQuestion(type, instructions = "", outcomes = [[], []], id = "", selection = {}) {
  const card = html("div", { class: "question", "data-type": type, "data-id": id });
  const text = field("instructions", "Question", instructions);
  const kind = html("span", { class: "kind" }, KINDS[type]);
  card.append(html("div", { class: "row" }, kind, text, removable(card, "Remove this question")));
  if (type !== "noul") {
    const rows = html("div", {}, outcomes.map((outcome) => outcomeRow(type, ...outcome)));
    const click = () => {
      rows.appendChild(outcomeRow(type)).firstChild.focus();
      changed();
    };
    const label = type === "score" ? "+ Higher level" : "+ Option";
    card.append(rows, html("button", { type: "button", class: "more", click }, label));
  } else if (outcomes.some(([, description]) => description)) {
    const meanings = ["If yes", "If no"].map((label, i) => field("description", label, outcomes[i][1]));
    card.append(html("div", { class: "row outcome" }, meanings));
  }
  if (type === "multi") {
    const fields = Object.entries(SELECTION).map(([name, label]) => field(name, label, selection[name] ?? ""));
    card.append(html("div", { class: "row outcome" }, fields));
  }
  byId("questions").append(card);
  changed();
  return text;
}

const valuesIn = (card, name) => [...card.querySelectorAll(`.${name}`)].map((input) => input.value);

function selectionIn(card) {
  const typed = Object.keys(SELECTION).map((name) => [name, valuesIn(card, name)[0]?.trim()]);
  return Object.fromEntries(typed.filter(([, text]) => text));
}

function readQuestion(card, number) {
  const values = (name) => valuesIn(card, name);
  const question = { type: card.dataset.type };
  const [instructions] = values("instructions");
  if (instructions) question.instructions = instructions;
  const descriptions = values("description");
  const outcomes = values("name")
    .map((name, i) => [name, descriptions[i] || null])
    .filter(([name, description]) => name || description);
  if (question.type === "noul" && descriptions.some(Boolean)) {
    question.criteria = { true: descriptions[0] || null, false: descriptions[1] || null };
  }
  if (question.type === "score") question.criteria = outcomes.map(([name]) => name);
  if (question.type === "choice" || question.type === "multi") {
    question.criteria = Object.fromEntries(outcomes);
    if (Object.keys(question.criteria).length < outcomes.length) {
      throw new Error(`Question ${number} has two options of the same name.`);
    }
  }
  for (const [name, text] of Object.entries(selectionIn(card))) {
    question[name] = Number(text.replace(",", "."));
    if (!Number.isFinite(question[name])) throw new Error(`The ${name} of question ${number} is no number.`);
  }
  return question;
}

// The state stays the JSON text that was typed: parsing would reorder its keys and round its numbers.
function readState() {
  const text = byId("state").value;
  if (!byId("state-is-json").checked) return { text };
  try {
    JSON.parse(text);
  } catch (error) {
    throw new Error(`The state is not JSON: ${error.message}`);
  }
  return { json: text.trim() };
}

// Gives {state, fields, body}: the state, the other fields, and the whole as JSON.
// Throws if the form cannot be a request.
export function readRequest() {
  const cards = [...byId("questions").children];
  const taken = new Set(cards.map((card) => card.dataset.id));
  const freeId = (id) => (taken.has(id) ? freeId(`${id}_`) : id);
  const own = () =>
    cards.map((card, i) => [card.dataset.id || freeId(`q${i + 1}`), readQuestion(card, i + 1)]);
  const set = byId("set").value;
  const fields = set ? { x_set: set } : { questions: Object.fromEntries(own()) };
  if (byId("model").value) fields.model = byId("model").value;
  for (const name of ["strategy", "consistency", "layout"]) {
    if (byId(name).value) fields.x_options = { ...fields.x_options, [name]: byId(name).value };
  }
  const state = readState();
  const rest = JSON.stringify(fields, null, 2).slice(1);
  return { state, fields, body: `{\n  "state": ${state.json ?? JSON.stringify(state.text)},${rest}` };
}

// Replaces all of a menu's options but the first. What was chosen stays, if it is still offered.
export function offer(id, names) {
  const menu = byId(id);
  const chosen = menu.value;
  const options = [...new Set(names)].map((name) => html("option", { value: name }, name));
  menu.replaceChildren(menu.firstElementChild, ...options);
  menu.value = names.includes(chosen) ? chosen : "";
  changed();
}

// The form lasts as long as its tab. The key is never kept.
export function saveForm() {
  const questions = [...byId("questions").children].map((card) => {
    const [names, descriptions] = [valuesIn(card, "name"), valuesIn(card, "description")];
    const rows = names.length ? names : descriptions;
    const outcomes = rows.map((_, i) => [names[i] ?? "", descriptions[i] ?? ""]);
    return [card.dataset.type, valuesIn(card, "instructions")[0], outcomes, card.dataset.id, selectionIn(card)];
  });
  const form = { state: byId("state").value, json: byId("state-is-json").checked, questions };
  try {
    sessionStorage.setItem("form", JSON.stringify(form));
  } catch {
    sessionStorage.removeItem("form"); // It is too large, and an older one must not come back.
  }
}

export function restoreForm() {
  const form = JSON.parse(sessionStorage.getItem("form"));
  if (!form) return loadExample();
  byId("state").value = form.state;
  byId("state-is-json").checked = form.json;
  for (const question of form.questions) addQuestion(...question);
}

// Takes a request or only its questions, as `--questions` does. If it throws, the form is unchanged.
export function loadQuestions(text) {
  const file = JSON.parse(text);
  const entries = Object.entries(file?.questions ?? file ?? {});
  if (entries.length === 0) throw new Error("it has no questions");
  const questions = entries.map(([id, question]) => {
    const { type, instructions, criteria, ...others } = question ?? {};
    if (!Object.hasOwn(KINDS, type)) throw new Error(`question "${id}" has no known type`);
    const selects = (name) => type === "multi" && Object.hasOwn(SELECTION, name);
    const other = Object.keys(others).find((name) => !selects(name));
    if (other) throw new Error(`question "${id}" has the field "${other}", which this form cannot hold`);
    if (criteria != null && (typeof criteria !== "object" || Array.isArray(criteria) !== (type === "score"))) {
      throw new Error(`the criteria of question "${id}" do not suit its type`);
    }
    const { true: yes, false: no, ...neither } = criteria ?? {};
    if (type === "noul" && Object.keys(neither).length > 0) {
      throw new Error(`the criteria of question "${id}" must be "true" and "false"`);
    }
    const outcomes =
      type === "noul" ? [["", yes], ["", no]]
      : type === "score" ? (criteria ?? []).map((level) => [level])
      : Object.entries(criteria ?? {});
    const fits = (part) => part == null || (typeof part === "string" && !/[\r\n]/.test(part));
    if (![instructions, ...outcomes.flat()].every(fits)) {
      throw new Error(`question "${id}" has JSON or a line break, which this form cannot hold`);
    }
    return [type, instructions ?? "", outcomes.map((parts) => parts.map((part) => part ?? "")), id, others];
  });
  byId("questions").replaceChildren();
  for (const question of questions) addQuestion(...question);
}

function loadExample() {
  byId("state").value =
    "I was charged twice for my March invoice and nobody has replied for a week. " +
    "This is unacceptable. I want a refund of the second charge today.";
  addQuestion("noul", "Is the customer asking for a refund?");
  addQuestion("choice", "Which team should handle this ticket?", [
    ["billing", "Charges and invoices"],
    ["shipping", "Deliveries"],
    ["technical", "Bugs and outages"],
  ]);
  addQuestion("score", "How angry is the customer?", [["calm"], ["annoyed"], ["furious"]]);
}
