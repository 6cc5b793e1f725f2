"""Merges the options of successive calls on a `Model` into one list, in which ports have the source's names."""

from collections.abc import Mapping

from ._errors import OptionError
from ._options import Assignment

OPTIONS_OF_A_NAME = ("input", "output", "reverse-channels")
OPTIONS_OF_A_NAMED_VALUE = ("shape", "type", "constant", "rename", "layout", "mean", "scale")
READER_OPTIONS = ("from", "signature", "weights")


def split_port(assignment: Assignment) -> tuple[str, str]:
    """Returns the name of the port or tensor that the text starts with, which may be empty, and the rest."""
    if assignment.name in OPTIONS_OF_A_NAME or assignment.arrays is not None:
        return assignment.text, ""
    name = assignment.text.rpartition("=")[0] if assignment.name in OPTIONS_OF_A_NAMED_VALUE else ""
    return name, assignment.text[len(name) :]


def restore_names(assignment: Assignment, source_names: Mapping[str, str]) -> Assignment:
    port_name, rest = split_port(assignment)
    arrays = assignment.arrays and [(source_names.get(name, name), array) for name, array in assignment.arrays]
    return Assignment(assignment.name, source_names.get(port_name, port_name) + rest, arrays)


def merge_assignments(earlier: list[Assignment], later: list[Assignment], output_names: list[str]) -> list[Assignment]:
    """`later` refers to the model that `earlier` gives, whose outputs are `output_names`."""
    for assignment in later:
        if assignment.name in READER_OPTIONS:
            raise OptionError(f"the model is loaded already; give --{assignment.name} to load instead")
    renames = [split_port(assignment) for assignment in earlier if assignment.name == "rename"]
    source_names = {rest.removeprefix("="): name for name, rest in renames}
    later = [restore_names(assignment, source_names) for assignment in later]

    replaced = {(assignment.name, split_port(assignment)[0]) for assignment in later if assignment.name != "dim"}
    replaced |= {("rename", name) for option, name in replaced if option == "constant"}
    if new_outputs := {name for option, name in replaced if option == "output"}:
        removed_outputs = {source_names.get(name, name) for name in output_names} - new_outputs
        replaced |= {(option, name) for name in removed_outputs for option in ("output", "rename", "type")}
    kept = [
        entry for entry in earlier if entry.name == "metadata" or (entry.name, split_port(entry)[0]) not in replaced
    ]
    return kept + later
