#!/usr/bin/env python3
"""Draws docs/performance.svg from the tables in docs/performance.md. It needs matplotlib."""

from pathlib import Path

import matplotlib.pyplot as plt

PAGE = Path(__file__).parent.parent / "docs/performance.md"
Rows = dict[str, list[float]]


def table(heading: str) -> Rows:
    """The one whose first cell is `heading`."""
    text = PAGE.read_text(encoding="utf-8")
    lines = text[text.index(f"| {heading} |") :].split("\n\n")[0].splitlines()[2:]
    rows = (line.strip("| ").split(" | ") for line in lines)
    return {name: [float(cell.replace(",", "")) for cell in cells] for name, *cells in rows}


def draw(axes: plt.Axes, title: str, rows: Rows, first: int, names: tuple[str, str]) -> None:
    """Two neighbouring columns, as a pair of bars for each row."""
    labels = [label.split(",")[0] for label in rows]
    for i, (height, colour) in enumerate([(-0.4, "#2b7bba"), (0.4, "#aaaaaa")]):
        axes.barh(labels, [row[first + i] for row in rows.values()], height, align="edge", label=names[i], color=colour)
    axes.invert_yaxis()
    axes.set_title(title)
    axes.legend(loc="lower right", ncols=2, frameon=False, borderaxespad=0)


def main() -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "varve", "font.size": 9})
    figure, (above, below) = plt.subplots(2, 2, figsize=(10, 5), height_ratios=(1, 3), layout="constrained")
    figure.suptitle("Measured on the stand-in, on an H100")
    rates, stages = table("Tokens a second"), table("Stage")
    for axes, work in zip(above, ("Decoding", "Reading"), strict=True):
        rows = {name: row for name, row in rates.items() if name.startswith(work)}
        draw(axes, "Tokens a second", rows, 0, ("Varve", "llama.cpp"))
    del stages["All of the pass"]
    draw(below[0], "Four rows on the whole card, µs", stages, 0, ("Time", "Floor"))
    draw(below[1], "The prompt of 128K, ms", stages, 6, ("Time", "Floor"))
    figure.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
