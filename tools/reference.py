"""Generates docs/reference/ from the doc comments of the headers: `python -m tools.reference [--check]`.

It fails if a public declaration has no doc comment, and with --check also if a page is out of date. The headers are
clang-formatted, so indentation and braces are enough to find the declarations.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, starmap
from operator import attrgetter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HEADERS = ROOT / "include" / "nnx"
# The title of each API page, and the directories whose headers it covers. "." is include/nnx itself.
API_PAGES = {
    "conversion": ("Pipelines, conversion and formats", [".", "driver", "formats"]),
    "passes": ("Passes and rewrite rules", ["passes"]),
    "evaluation": ("Evaluation", ["eval"]),
    "builder": ("Ops, values and the builder", ["ir", "ops"]),
    "graph": ("Graphs, types and tensors", ["graph"]),
    "legalize": ("Import and export rules", ["legalize"]),
    "support": ("Contexts, errors and files", ["support", "io"]),
}
# Members whose meaning a concept documents once for all stages or all dialects.
PROTOCOL_MEMBER = re.compile(
    r"dialect|name|format|needs_core_ops|is_required_for_every_signature"
    r"|for_signature|(read|write)(_signatures)?|select|lower|visit_options|op|name_of"
    r"|attributes(_of)?|legal_name|is_passthrough|get_custom_attributes|stores_metadata|get_enum_names"
)
GENERATED_NOTE = "`python -m tools.reference` generates this page from the headers."
LITERAL_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\])*"|(?<!\d)\'(?:\\.|[^\'\\])+\'|//.*')


@dataclass
class Declaration:
    scope: str
    """A namespace or, for a member, its access specifier."""
    doc: list[str]
    lines: list[str]

    @property
    def is_class(self) -> bool:
        return re.match(r"(struct|class) [^;]*\{", self.untemplated) is not None

    @property
    def untemplated(self) -> str:
        lines = [line.strip() for line in self.lines]
        while len(lines) > 1 and re.match(r"template <|requires\b|class \w+.*>$", lines[0]):
            lines.pop(0)
        return "\n".join(lines)

    @property
    def name(self) -> str:
        pattern = r"(?:struct|class|concept|using) (\w+)|(operator\b[^(]*(?:\(\))?)\(|(~?\w+)(?:\(| =|\{|;)"
        match = re.search(pattern, self.untemplated)
        return match[match.lastindex or 0] if match else ""

    @property
    def needs_doc(self) -> bool:
        is_special = re.search(r"= (default|delete);$", self.lines[-1]) or self.name.startswith(("operator", "~"))
        return not is_special and not PROTOCOL_MEMBER.fullmatch(self.name)

    @property
    def is_listed(self) -> bool:
        """False for specializations, forward declarations, using-declarations and out-of-line definitions."""
        pattern = r"(struct|class) \w+[;<]|static_assert|friend class|(using )?namespace |[^(={]*\w(<\w+>)?::\w+[(;]"
        is_primary_template = bool(self.doc) and re.fullmatch(r"struct \w+;", self.untemplated) is not None
        return is_primary_template or (
            self.lines[0].strip() != "template <>" and not re.match(pattern, self.untemplated)
        )


def split_declarations(lines: list[str], scope: str) -> Iterator[Declaration]:
    outer_scopes: list[str] = []
    doc: list[str] = []
    code_lines: list[str] = []
    depth = 0
    for line in lines:
        text = line.strip()
        if not code_lines:
            if text.startswith("///"):
                doc.append(text[4:])
                continue
            if match := re.fullmatch(r"namespace ?([\w:]*) \{", text):
                outer_scopes.append(scope)
                scope = f"{scope}::{match[1]}".removeprefix("::")
            elif re.fullmatch(r"\}(  // namespace.*)?", text):
                scope = outer_scopes.pop()
            elif text in ("public:", "protected:", "private:"):
                scope = text[:-1]
            elif text and not text.startswith(("#", "//")):
                code_lines.append(line)
            if not code_lines:
                doc = []
                continue
        else:
            code_lines.append(line)
        code = LITERAL_OR_COMMENT.sub("", text).rstrip()
        depth += sum(map(code.count, "{(")) - sum(map(code.count, "})"))
        if depth == 0 and code.endswith((";", "}")):
            yield Declaration(scope, doc, code_lines)
            doc, code_lines = [], []


def list_public_members(declaration: Declaration) -> list[Declaration]:
    body_start = next(index for index, line in enumerate(declaration.lines) if "{" in line) + 1
    access = "public" if declaration.untemplated.startswith("struct") else "private"
    members = split_declarations(declaration.lines[body_start:-1], access)
    return [member for member in members if member.scope == "public" and member.is_listed]


def format_signature(declaration: Declaration) -> str:
    """The declaration without its function body, or with its public members for a class."""
    text = re.sub(r"\[\[gnu::\w+\]\] |  // NOLINT.*", "", "\n".join(declaration.lines))
    if declaration.is_class and not text.endswith("{};"):
        indent = text[: len(text) - len(text.lstrip())]
        lines = [text[: text.index("{") + 1]]
        if declaration.untemplated.startswith("class"):
            lines.append(indent + " public:")
        for member in list_public_members(declaration):
            lines += [f"{indent}  /// {line}".rstrip() for line in member.doc] + [format_signature(member)]
        return "\n".join([*lines, indent + "};"])
    if text.endswith(";"):
        return re.sub(r"( = |\{\s*)\[\].*", ";", text, flags=re.DOTALL)
    depth = 0
    for index, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if depth == 0 and (character == "{" or text[index : index + 3] == " : "):
            return text[:index].rstrip() + ";"
    return text


def find_undocumented(declarations: list[Declaration]) -> Iterator[str]:
    documented_names = {declaration.name for declaration in declarations if declaration.doc}
    for declaration in declarations:
        if declaration.needs_doc and declaration.name not in documented_names:
            yield declaration.name
        if declaration.is_class and declaration.scope != "nnx::ops":
            members = find_undocumented(list_public_members(declaration))
            yield from (f"{declaration.name}::{member}" for member in members)


def format_api_entry(name: str, overloads: Iterator[Declaration]) -> str:
    parts = [f"### `{name}`"]
    for overload in overloads:
        parts += [f"```cpp\n{format_signature(overload)}\n```", "\n".join(overload.doc)]
    return "\n\n".join(filter(None, parts))


def format_op_entry(declaration: Declaration) -> str:
    parts = [f"### `ops::{declaration.name}`", "\n".join(declaration.doc)]
    rows = []
    for member in list_public_members(declaration) if declaration.is_class else []:
        if match := re.fullmatch(r"(?!static)([\w:<>, ]+) (\w+)(?: = (.*)|\{\})?;", member.untemplated):
            description = " ".join(member.doc).replace("|", "\\|")
            rows.append(f"| `{match[2]}` | `{match[1]}` | {f'`{match[3]}`' if match[3] else 'empty'} | {description} |")
    if rows:
        parts.append("\n".join(["| Attribute | Type | Default | Meaning |", "| --- | --- | --- | --- |", *rows]))
    return "\n\n".join(parts)


def generate_pages() -> tuple[dict[str, str], list[str]]:
    """Returns the text of each page by its name, and the undocumented declarations."""
    pages = {name: [f"# API reference: {title.lower()}", GENERATED_NOTE] for name, (title, _) in API_PAGES.items()}
    pages["core-ops"] = [
        "# Core ops",
        f"{GENERATED_NOTE} A signature lists the operands in order, and `?` marks an optional one. In C++, "
        "`make(ops::conv{...}, {x, filter})` applies an op with attributes, and `ops::relu(x)` one without.",
    ]
    undocumented = []
    for header in sorted(HEADERS.rglob("*.hpp")):
        path = header.relative_to(HEADERS)
        declarations = [item for item in split_declarations(header.read_text().splitlines(), "") if item.is_listed]
        api = [item for item in declarations if item.scope == "nnx" and item.name != "get_enum_names"]
        ops = [item for item in declarations if item.scope == "nnx::ops"]
        undocumented += [f"{path}: {name}" for name in find_undocumented(api + ops)]
        if api:
            directory = path.parts[0] if len(path.parts) > 1 else "."
            page = next(name for name, (_, directories) in API_PAGES.items() if directory in directories)
            pages[page] += [f"## `<nnx/{path}>`", *starmap(format_api_entry, groupby(api, attrgetter("name")))]
        if ops:
            pages["core-ops"] += [f"## `<nnx/{path}>`", *map(format_op_entry, ops)]
    return {name: "\n\n".join(parts) + "\n" for name, parts in pages.items()}, undocumented


def main() -> None:
    pages, undocumented = generate_pages()
    errors = [f"{name} has no doc comment" for name in undocumented]
    for name, text in pages.items():
        path = ROOT / "docs" / "reference" / f"{name}.md"
        if "--check" not in sys.argv:
            path.write_text(text)
        elif path.read_text() != text:
            errors.append(f"{path.relative_to(ROOT)} is out of date; run python -m tools.reference")
    sys.exit("\n".join(errors) or None)


if __name__ == "__main__":
    main()
