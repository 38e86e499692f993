// Shows a reply: the probabilities, and how they were computed.
import { html } from "./dom.js";

const milliseconds = (ms) => (ms < 1000 ? `${ms.toPrecision(3)} ms` : `${(ms / 1000).toFixed(2)} s`);

function bar(label, share, figure, marked) {
  const fill = html("div", { class: "fill" });
  fill.style.width = `${100 * share}%`;
  return html(
    "div",
    { class: marked ? "bar marked" : "bar" },
    html("span", { class: "label" }, label),
    html("div", { class: "track" }, fill),
    html("span", { class: "figure" }, figure),
  );
}

function outcomesOf(answer) {
  if (answer.type === "noul") return [["yes", answer.noul], ["no", 1 - answer.noul]];
  return Object.entries(answer.probabilities).map(([key, p]) => [answer.legend?.[key] ?? key, p]);
}

function verdictOf(answer) {
  if (answer.type === "noul") return "";
  if (answer.type === "multi") return answer.selected.join(", ") || "no label";
  const confidence = `confidence ${answer.confidence.toFixed(2)}`;
  if (answer.type === "choice") return confidence;
  const highest = Object.keys(answer.probabilities).length - 1;
  return `${answer.score.toFixed(2)} of ${highest}, ${confidence}`;
}

function cautionsOf({ x_calibration: said }) {
  const cautions = [];
  if (said?.abstain) cautions.push(`It abstains, as ${said.reason}.`);
  if (said?.near_miss) cautions.push(`It is not calibrated: it resembles ${said.near_miss}.`);
  return cautions.map((text) => html("p", { class: "caution" }, html("strong", {}, text)));
}

function calibrationOf({ x_calibration: said }) {
  if (!said) return [];
  const facts = [`Calibration: ${said.method}.`];
  if (said.prediction_set) facts.push(`Prediction set: ${said.prediction_set.join(", ")}.`);
  if (said.threshold !== undefined) {
    facts.push(`It ${said.meets_threshold ? "meets" : "misses"} its threshold of ${said.threshold.toFixed(2)}.`);
  }
  return html("p", { class: "note" }, facts.join(" "));
}

export function drawAnswers(questions, answers) {
  return Object.entries(answers).map(([id, answer]) => {
    const outcomes = outcomesOf(answer);
    const most = Math.max(...outcomes.map(([, p]) => p));
    return html(
      "div",
      { class: "answer" },
      html(
        "div",
        { class: "title" },
        html("h3", {}, questions[id]?.instructions || id),
        html("span", { class: "note" }, verdictOf(answer)),
      ),
      cautionsOf(answer),
      calibrationOf(answer),
      outcomes.map(([name, p]) => bar(name, p, `${(100 * p).toFixed(1)}%`, answer.selected?.includes(name) ?? p === most)),
    );
  });
}

export function drawTrace({ x_trace: trace, usage, model }) {
  const nameOf = (run) => (run.consistency === "joint" ? `${run.strategy}/joint` : run.strategy);
  const slowest = Math.max(...trace.candidates.map((candidate) => candidate.predicted_ms));
  const candidateBar = ({ predicted_ms: ms, ...run }) =>
    bar(nameOf(run), ms / slowest, milliseconds(ms), nameOf(run) === nameOf(trace));
  return [
    html("p", { id: "reason" }, html("strong", {}, nameOf(trace)), `: ${trace.reason}`),
    ...trace.candidates.map(candidateBar),
    ...(trace.probe ? [html("p", {}, `${trace.probe.probed} probed, and ${trace.probe.escalated} escalated.`)] : []),
    html(
      "p",
      { class: "note" },
      `Computed in ${milliseconds(trace.compute_ms)}, with ${trace.cached_tokens} of ` +
        `${usage.input_tokens} tokens cached, by ${model}.`,
    ),
  ];
}
