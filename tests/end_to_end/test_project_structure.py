"""The manual agrees with the tree, and the headers respect the layers of docs/architecture.md."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
HEADERS = ROOT / "include" / "nnx"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def is_valid_link(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in list_anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose)
    assert [link for link in links if not is_valid_link(page, link)] == []


def test_tutorial_quotes_the_compiled_example():
    blocks = re.findall(r"```cpp\n(.*?)\n```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL)
    example = (ROOT / "examples" / "tutorial.cpp").read_text()
    assert blocks
    assert [block for block in blocks if block not in example] == []


def test_includes_respect_the_layers():
    layers = re.findall(r"^\| `([\w/]+)/` \|", (ROOT / "docs" / "architecture.md").read_text(), re.MULTILINE)

    def get_layer(path):
        """Returns the layer's index, and the format that a header belongs to."""
        parts = path.removesuffix(".hpp").split("/")
        if parts[0] == "formats":
            is_common = parts[1] == "common"
            return layers.index("formats/common" if is_common else "formats/NAME"), None if is_common else parts[1]
        return layers.index(parts[0]), None

    violations = []
    for header in HEADERS.glob("*/**/*.hpp"):
        path = header.relative_to(HEADERS).as_posix()
        index, format_name = get_layer(path)
        for included in re.findall(r"#include <nnx/(\w+/.*)>", header.read_text()):
            included_index, included_format = get_layer(included)
            if included_index > index or (format_name and included_format not in (None, format_name)):
                violations.append((path, included))
    assert violations == []
