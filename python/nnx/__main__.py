"""The `nnx` command: the compiled command, and verification in the runtimes, which needs Python."""

import signal
import sys
from pathlib import Path
from typing import Any

from . import _core
from ._errors import Error, OptionError, RefusalError
from ._functions import convert, verify
from ._options import get_options

RUNTIME_FLAGS = {"convert": "--verify=runtime", "verify": "--runtime"}
RUNTIME_HELP = """Verification in the runtimes:
  {flag:<26}  Run each model in its own runtime, and name the first node that differs
  --reproducer DIRECTORY      Save that node with its inputs"""
EXIT_REFUSED = 1
EXIT_USAGE_ERROR = 2


def parse_keywords(subcommand: str, arguments: list[str]) -> dict[str, Any]:
    """Each keyword of the package takes the text of its flag."""
    import argparse

    parser = argparse.ArgumentParser(f"nnx {subcommand}", usage=argparse.SUPPRESS, allow_abbrev=False, add_help=False)
    parser.add_argument("source", metavar="MODEL")
    parser.add_argument("second", metavar="OUTPUT" if subcommand == "convert" else "OTHER")
    parser.add_argument("--report", type=Path)
    parser.add_argument("--reproducer")
    parser.add_argument("--threads", type=int)
    for keyword, option in get_options().items():
        flag = f"--{option.name}"
        if option.is_repeatable:
            parser.add_argument(flag, dest=keyword, action="append")
            # As in the compiled command, a flag takes a value only after an equals sign.
            arguments = [f"{flag}=" if text == flag and not option.value_name else text for text in arguments]
        elif option.name != "verify":
            parser.add_argument(flag, dest=keyword, action="store" if option.value_name else "store_true", default=None)
    return {keyword: value for keyword, value in vars(parser.parse_args(arguments)).items() if value is not None}


def run_convert_command(source: str, second: str, report: Path | None = None, **options: Any) -> None:
    import json

    if report and (report.suffix != ".json" or report.resolve().is_relative_to(Path(source).resolve())):
        raise OptionError(f"--report is {str(report)!r}; expected a name that ends in .json, outside the model")
    if "-" in (source, second):
        raise OptionError("--verify=runtime needs files, and not standard input or output")

    def save_report(document: dict[str, Any]) -> None:
        if report:
            report.write_text(json.dumps(document, indent=2) + "\n")

    try:
        result = convert(source, second, verify="runtime", **options)
    except RefusalError as refusal:
        save_report({"blockers": [blocker._asdict() for blocker in refusal.blockers]})
        raise
    save_report(result)
    print(f"wrote {second}\n{result}")


def run_verify_command(source: str, second: str, report: Path | None = None, **options: Any) -> None:
    import json

    print(verify(source, second, runtime=True, report=json.loads(report.read_text()) if report else None, **options))


def run_in_runtimes(subcommand: str, arguments: list[str]) -> int:
    # The temporary files are removed on the way out, as they are after Ctrl-C.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        (run_convert_command if subcommand == "convert" else run_verify_command)(
            **parse_keywords(subcommand, arguments)
        )
    except (Error, OSError, ValueError) as error:
        print(f"nnx: {error.args[0] if isinstance(error, Error) else error}", file=sys.stderr)
        return EXIT_USAGE_ERROR if isinstance(error, OptionError) else EXIT_REFUSED
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


def main() -> int:
    subcommand, *arguments = sys.argv[1:] or [""]
    runtime_flag = RUNTIME_FLAGS.get(subcommand)
    asks_for_help = not {"-h", "--help"}.isdisjoint(arguments)
    if runtime_flag in arguments and not asks_for_help:
        return run_in_runtimes(subcommand, [text for text in arguments if text != runtime_flag])
    # Python ignores SIGPIPE, but a command in a pipeline ends at it.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    status = _core.run_command(["nnx", *sys.argv[1:]])
    if runtime_flag and asks_for_help:
        print(RUNTIME_HELP.format(flag=runtime_flag))
    return status


if __name__ == "__main__":
    sys.exit(main())
