"""What `convert` and `verify` return."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ._core import ReportFields, VerificationFields


class Latency(NamedTuple):
    """The median duration of one call of a model, in its runtime at the default settings."""

    runtime: str
    seconds: float

    def __str__(self) -> str:
        return f"{self.seconds * 1000:.3f} ms in {self.runtime}"


class Verification(NamedTuple):
    """Two models agree. If they do not, nnx raises `VerificationError` instead."""

    output_count: int
    inputs: list[str]
    """The types of the inputs of each comparison."""
    source_latency: Latency | None
    """None unless the model ran in its runtime."""
    target_latency: Latency | None
    notes: list[str]
    """What the comparison did not cover."""

    @classmethod
    def from_fields(cls, fields: VerificationFields) -> Verification:
        output_count, inputs, *measurements, notes = fields
        source_latency, target_latency = (Latency(*entry) if entry else None for entry in measurements)
        return cls(output_count, inputs, source_latency, target_latency, notes)

    def __str__(self) -> str:
        outputs = f"{self.output_count} output{'' if self.output_count == 1 else 's'}"
        location = "their own runtimes" if self.target_latency else "nnx's own evaluator"
        latencies = {"source": self.source_latency, "target": self.target_latency}
        return "\n".join(
            [
                f"the models agree on {outputs}, in {location}",
                *(f"  inputs: {description}" for description in self.inputs),
                *(f"  the {name} takes {latency}" for name, latency in latencies.items() if latency),
                *(f"  note: {note}" for note in self.notes),
            ]
        )


class Report(dict[str, Any]):
    """What a conversion did. It is the command's JSON report, and each key is an attribute too."""

    source: dict[str, Any]
    """The `format`, and the number of `ops`."""
    target: dict[str, Any]
    """The same, and the `weight_bytes`."""
    renamed_ports: dict[str, str]
    retyped_ports: dict[str, dict[str, str]]
    port_scales: dict[str, dict[str, Any]]
    permutations: dict[str, list[int]]
    expanded_ops: dict[str, int]
    dropped_content: list[str]
    notes: list[str]

    def __init__(self, fields: ReportFields, verification: Verification | None = None) -> None:
        import json

        super().__init__(json.loads(fields[0]))
        self.__dict__.update(self)
        self._summary = fields[1]
        self.verification = verification
        """The result of `verify="runtime"`."""

    def __str__(self) -> str:
        return f"{self._summary}{self.verification or ''}".rstrip()
