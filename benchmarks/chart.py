"""Draws a dot plot of each table that has ratios."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from .config import SUFFIXES
from .table import Table

MARKERS = "osD^v<>P"


def draw_chart(tables: list[Table], path: Path) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "nnx", "font.size": 9})
    labels = [list(dict.fromkeys(row for row, _ in table.ratios)) for table in tables]
    heights = [len(rows) + 3 for rows in labels]
    figure = Figure(figsize=(8, 0.22 * sum(heights) + 0.6), layout="constrained")
    panels = figure.subplots(len(tables), squeeze=False, height_ratios=heights)[:, 0]
    for panel, table, rows in zip(panels, tables, labels, strict=True):
        for index, target in enumerate(SUFFIXES):
            if plotted_rows := [row for row in rows if (row, target) in table.ratios]:
                ratios, row_indices = (
                    [table.ratios[row, target] for row in plotted_rows],
                    list(map(rows.index, plotted_rows)),
                )
                panel.plot(ratios, row_indices, MARKERS[index], color=f"C{index}", alpha=0.8, label=f"to {target}")
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(title=table.title.replace("`", ""), xscale="log", yticks=range(len(rows)), yticklabels=rows)
        panel.set_ylim(len(rows) - 0.5, -0.5)
        panel.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
        panel.xaxis.set_major_formatter(StrMethodFormatter("{x:g}x"))
        panel.grid(alpha=0.3)
        panel.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(path, metadata={"Date": None})
