"""Draws the README's plot from the grids on the performance page."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tests.support.processes import ROOT

PAGE = ROOT / "docs" / "performance.md"
PLOT = ROOT / "docs" / "images" / "speed.svg"
COLOURS = {"bf16": "#1f6fb2", "int8": "#d9730d"}  # In the order of the tables' columns.


class Point(NamedTuple):
    state: int
    questions: int
    cached: bool
    dtype: str
    ratio: float


def read_points(section: str) -> Iterator[Point]:
    """A row has its cell, then seconds, share of the limit and ratio for each precision."""
    for line in section.splitlines():
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if len(cells) > 3 and cells[1] in ("new", "cached"):
            state, questions = int(cells[0].replace(",", "")), int(cells[2])
            for dtype, ratio in zip(COLOURS, cells[5::3], strict=True):
                if ratio:
                    yield Point(
                        state, questions, cells[1] == "cached", dtype, float(ratio.split()[0])
                    )


def read_grids(page: str) -> dict[str, list[Point]]:
    """By the heading above each."""
    sections = re.split(r"^#+ ", page, flags=re.MULTILINE)
    return {s.splitlines()[0]: points for s in sections if (points := list(read_points(s)))}


def draw(axes: Any, title: str, points: list[Point]) -> None:
    states = sorted({point.state for point in points})
    counts = sorted({point.questions for point in points})

    def place(state: int, questions: int) -> int:
        return states.index(state) * (len(counts) + 1) + counts.index(questions)

    for dtype, colour in COLOURS.items():
        for cached in (False, True):
            own = [p for p in points if (p.dtype, p.cached) == (dtype, cached)]
            axes.scatter(
                [place(p.state, p.questions) for p in own],
                [p.ratio for p in own],
                edgecolors=colour,
                facecolors="none" if cached else colour,
                label=f"{dtype}, {'cached' if cached else 'new'} state",
            )
    axes.axhline(1, color="grey", linestyle="--", label="llama.cpp")
    axes.set_xticks([place(s, q) for s in states for q in counts], counts * len(states))
    groups = axes.secondary_xaxis("bottom")
    middles = [place(state, counts[0]) + (len(counts) - 1) / 2 for state in states]
    groups.set_xticks(middles, [f"{state:,} tokens" for state in states])
    groups.tick_params(length=0, pad=20)
    groups.set_xlabel("Questions, and the state's length")
    axes.set_title(title)
    axes.yaxis.set_major_formatter("{x:g}×")
    axes.grid(axis="y", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    from matplotlib import pyplot

    grids = read_grids(PAGE.read_text())
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "canvass"})
    figure, panels = pyplot.subplots(
        1, len(grids), figsize=(9, 3.6), sharey=True, layout="constrained"
    )
    for axes, (title, points) in zip(panels, grids.items(), strict=True):
        draw(axes, title, points)
    panels[0].set(ylabel="Speed against llama.cpp", ylim=(0, None))
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    figure.savefig(PLOT, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
