"""One self-contained page of latency against load."""

import math
from dataclasses import dataclass, field
from html import escape

COLOURS = {"p50": "#0072b2", "p90": "#009e73", "p99": "#d55e00"}
LEFT, RIGHT, TOP, BOTTOM = 60, 470, 30, 230
STYLE = """
body { max-width: 66rem; margin: auto; padding: 1rem; font: 15px/1.4 system-ui, sans-serif; }
section > div { display: flex; flex-wrap: wrap; gap: 1rem; align-items: start; overflow-x: auto; }
svg { flex: 1 1 20rem; max-width: 32rem; font-size: 12px; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
td, th { padding: 0.15rem 0.5rem; border-bottom: 1px solid #ddd; text-align: right; }
code { overflow-wrap: anywhere; }
"""


@dataclass
class Step:
    offered: float  # Requests a second.
    goodput: float
    sent: int
    refused: int
    failed: int
    latency_ms: dict[str, float]  # Empty if nothing was answered.


@dataclass
class Sweep:
    name: str
    about: str
    shapes: list[str]
    problem: str = ""  # Why it could not run.
    alone_ms: float = 0
    saturated: bool = False
    steps: list[Step] = field(default_factory=list)


def duration(ms: float) -> str:
    return f"{ms:.3g} ms" if ms < 999.5 else f"{ms / 1000:.4g} s"


def plot(steps: list[Step]) -> str:
    """Latency on a logarithmic axis."""
    times = [step.latency_ms[name] for step in steps for name in COLOURS]
    low, high = math.floor(math.log10(min(times))), math.floor(math.log10(max(times))) + 1
    most = max(step.offered for step in steps)

    def x(rate: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * rate / most, 1)

    def y(ms: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (math.log10(ms) - low) / (high - low), 1)

    def text(across: float, down: float, words: str, anchor: str, colour: str = "#444") -> str:
        return (
            f'<text x="{across}" y="{down}" text-anchor="{anchor}" fill="{colour}">{words}</text>'
        )

    parts = [text(x(most / 2), BOTTOM + 38, "requests offered a second", "middle")]
    for ms in (10.0**decade for decade in range(low, high + 1)):
        parts.append(f'<path d="M{LEFT} {y(ms)}H{RIGHT}" stroke="#ddd"/>')
        parts.append(text(LEFT - 6, y(ms) + 4, duration(ms), "end"))
    for rate in (most * quarter / 4 for quarter in range(5)):
        parts.append(text(x(rate), BOTTOM + 18, f"{float(f'{rate:.3g}'):g}", "middle"))
    for index, (name, colour) in enumerate(COLOURS.items()):
        points = sorted((x(step.offered), y(step.latency_ms[name])) for step in steps)
        line = " ".join(f"{across},{down}" for across, down in points)
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{a}" cy="{d}" r="3" fill="{colour}"/>' for a, d in points]
        parts.append(text(LEFT + 45 * index, TOP - 14, name, "start", colour))
    label = 'role="img" aria-label="Latency against load"'
    return f'<svg viewBox="0 0 500 275" {label}>{"".join(parts)}</svg>'


def table(steps: list[Step]) -> str:
    def row(tag: str, *cells: object) -> str:
        return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>"

    rows = [row("th", "Offered/s", "Answered/s", "Sent", "Refused", "Failed", *COLOURS)]
    for step in steps:
        times = [duration(step.latency_ms[name]) if step.latency_ms else "" for name in COLOURS]
        rates = (f"{step.offered:.2f}", f"{step.goodput:.2f}")
        rows.append(row("td", *rates, step.sent, step.refused, step.failed, *times))
    return f"<table>{''.join(rows)}</table>"


def section(sweep: Sweep) -> str:
    shapes = " ".join(f"--shape {shape}" for shape in sweep.shapes)
    head = (
        f"<h2>{escape(sweep.name)}</h2><p>{escape(sweep.about)} <code>{escape(shapes)}</code></p>"
    )
    if sweep.problem:
        return f"<section>{head}<p><b>Not run:</b> {escape(sweep.problem)}</p></section>"
    answered = [step for step in sweep.steps if step.latency_ms]
    end = "The last step saturated the server." if sweep.saturated else "No step saturated it."
    return (
        f"<section>{head}<p>One caller alone waits {duration(sweep.alone_ms)}. {end}</p>"
        f"<div>{plot(answered) if answered else ''}{table(sweep.steps)}</div></section>"
    )


def render(server: str, sweeps: list[Sweep]) -> str:
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Canvass under load</title>'
        f'<meta name="viewport" content="width=device-width"><style>{STYLE}</style>'
        f"<h1>Canvass under load</h1><p>Poisson arrivals at {escape(server)}. Latency is of the "
        "requests that were answered, from when each was due to be sent.</p>"
        f"{''.join(map(section, sweeps))}</html>\n"
    )
