"""Reads the target profile from nnx's command-line options."""

from collections.abc import Sequence


def get_profile(options: Sequence[str]) -> str | None:
    """Returns NAME from `--profile NAME` or `--profile=NAME`, or None if `options` has neither."""
    tokens = [token for option in options for token in option.split("=", 1)]
    return tokens[tokens.index("--profile") + 1] if "--profile" in tokens[:-1] else None
