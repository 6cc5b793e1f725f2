"""The result table of a benchmark section."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass
class Table:
    title: str
    header: Sequence[str]
    rows: list[Sequence[object]] = field(default_factory=list)
    ratios: dict[tuple[str, str], float] = field(default_factory=dict)
    """The values to plot, keyed by row label and series."""

    def __str__(self) -> str:
        lines = [f"| {' | '.join(map(str, row))} |" for row in [self.header, ["---"] * len(self.header), *self.rows]]
        return "\n".join([f"### {self.title}", "", *lines, ""])
