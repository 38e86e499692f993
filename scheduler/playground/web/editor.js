// The form, and the request that it stands for.
import { byId, html } from "./dom.js";

const KINDS = { noul: "Yes/no", choice: "Choice", score: "Score" };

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
  if (type === "choice") {
    row.append(field("name", "Option", name), field("description", "Description", description));
  } else {
    row.append(field("name", "Level", name));
  }
  row.append(removable(row, "Remove this outcome"));
  return row;
}

// Each of `outcomes` is [name, description].
export function addQuestion(type, instructions = "", outcomes = [[], []]) {
  const card = html("div", { class: "question", "data-type": type });
  const text = field("instructions", "Question", instructions);
  const kind = html("span", { class: "kind" }, KINDS[type]);
  card.append(html("div", { class: "row" }, kind, text, removable(card, "Remove this question")));
  if (type !== "noul") {
    const rows = html("div", {}, outcomes.map((outcome) => outcomeRow(type, ...outcome)));
    const click = () => {
      rows.appendChild(outcomeRow(type)).firstChild.focus();
      changed();
    };
    const label = type === "choice" ? "+ Option" : "+ Higher level";
    card.append(rows, html("button", { type: "button", class: "more", click }, label));
  }
  byId("questions").append(card);
  changed();
  return text;
}

function readQuestion(card, number) {
  const values = (name) => [...card.querySelectorAll(`.${name}`)].map((input) => input.value);
  const question = { type: card.dataset.type };
  const [instructions] = values("instructions");
  if (instructions) question.instructions = instructions;
  const descriptions = values("description");
  const outcomes = values("name")
    .map((name, i) => [name, descriptions[i] || null])
    .filter(([name, description]) => name || description);
  if (question.type === "score") question.criteria = outcomes.map(([name]) => name);
  if (question.type === "choice") {
    question.criteria = Object.fromEntries(outcomes);
    if (Object.keys(question.criteria).length < outcomes.length) {
      throw new Error(`Question ${number} has two options of the same name.`);
    }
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
  const own = () => cards.map((card, i) => [`q${i + 1}`, readQuestion(card, i + 1)]);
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

export function loadExample() {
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
