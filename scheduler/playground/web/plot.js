// Draws where each strategy is the quickest. The times often differ by only a few percent over
// several decades, so each line is a strategy's time beyond the quickest.
import { html, svg } from "./dom.js";

const [WIDTH, HEIGHT] = [280, 158];
const [LEFT, RIGHT, TOP, BOTTOM] = [48, 268, 10, 106];

// The least of 1, 2, 5, 10, 20 and so on that is no less than `value`.
function roundUp(value) {
  const decade = 10 ** Math.floor(Math.log10(Math.max(1, value)));
  return decade * [1, 2, 5, 10].find((step) => step * decade >= value);
}

function panel({ questions, ms, chosen, cached }, asked, colourOf) {
  const last = questions.at(-1);
  const quickest = questions.map((_, i) => Math.min(...Object.values(ms).map((times) => times[i])));
  const lines = Object.entries(ms).map(([name, times]) => [
    name,
    times.map((time, i) => 100 * (time / quickest[i] - 1)),
  ]);
  const top = roundUp(Math.max(...lines.flatMap(([, percents]) => percents)));
  const x = (count) => LEFT + ((RIGHT - LEFT) * Math.log(count)) / Math.log(last);
  const y = (percent) => BOTTOM - ((BOTTOM - TOP) * percent) / top;
  const line = (x1, y1, x2, y2, kind) => svg("line", { x1, y1, x2, y2, class: kind });
  const text = (x, y, anchor, words) => svg("text", { x, y, "text-anchor": anchor }, words);

  const summary =
    chosen.length === 1
      ? `${chosen[0].strategy} throughout`
      : chosen.map(({ from, strategy }) => `${strategy} from ${from}`).join(", ");
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": summary },
    [0, top / 2, top].flatMap((percent) => [
      line(LEFT, y(percent), RIGHT, y(percent), "grid"),
      text(LEFT - 5, y(percent) + 4, "end", `+${percent}%`),
    ]),
    [1, 4, 16, 64, last].map((count) => text(x(count), BOTTOM + 32, "middle", `${count}`)),
    text((LEFT + RIGHT) / 2, HEIGHT - 5, "middle", "questions"),
    lines.map(([name, percents]) => {
      const points = percents.map((percent, i) => `${x(questions[i])},${y(percent)}`).join(" ");
      return svg("polyline", { points, class: colourOf(name) });
    }),
    // Each strip runs to the right edge, and the next covers the rest of it.
    chosen.map(({ from, strategy }) =>
      line(x(from), BOTTOM + 13, RIGHT, BOTTOM + 13, `strip ${colourOf(strategy)}`),
    ),
    asked >= 1 && asked <= last ? [line(x(asked), TOP, x(asked), BOTTOM + 19, "asked")] : [],
  );
  const caption = html("figcaption", {}, cached ? "Once the state is cached" : "A new state");
  return html("figure", {}, caption, picture, html("p", { class: "note" }, summary));
}

export function drawPlot(predictions, asked) {
  const colourOf = (name) => `colour-${predictions.strategies.indexOf(name) % 4}`;
  const key = (name) => html("span", { class: `key ${colourOf(name)}` }, name);
  return [
    html("div", { class: "buttons" }, Object.keys(predictions.plots[0].ms).map(key)),
    html("div", { class: "panels" }, predictions.plots.map((p) => panel(p, asked, colourOf))),
    html(
      "p",
      { class: "note" },
      `Predicted time beyond the quickest strategy, for this state of ${predictions.state_tokens} ` +
        `tokens and questions of ${predictions.question_tokens}. The strip is the strategy chosen, ` +
        "and the dashed line this request.",
    ),
  ];
}
