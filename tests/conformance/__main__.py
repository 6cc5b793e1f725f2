"""Runs a conformance suite in the target runtimes. Every case must pass or be a listed refusal."""

import argparse
import multiprocessing
import os
import re
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

from .caffe_runtimes import is_runtime_missing
from .cases import list_case_directories, list_fault_directories, list_node_test_directories, load_case, load_node_case
from .runner import TARGETS, check_conformance

ROOT = Path(__file__).parents[2]


def check_case_directory(suite: str, target: str, options: list[str], directory: Path) -> tuple[str, str, str]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        case = load_node_case(directory, Path(temporary_directory)) if suite == "node" else load_case(directory)
        if suite == "faults" and case.format == "pb":
            # These are converted without options, and a GraphDef does not name its outputs.
            case.tags.add("unnamed outputs")
        outcome = check_conformance(case, target, Path(temporary_directory), options)
    return case.name, outcome.kind, " ".join(outcome.detail.split())


def check_suite(arguments: argparse.Namespace, target: str, directories: list[Path]) -> bool:
    if is_runtime_missing(target):
        print(f"{arguments.suite} to {target}: skipped, since tools/setup_caffe has not installed the runtime")
        return True
    if not directories:
        print(f"{arguments.suite} to {target}: skipped, since there are no cases")
        return True
    options = arguments.options.split()
    with multiprocessing.Pool(os.cpu_count()) as pool:
        results = pool.map(partial(check_case_directory, arguments.suite, target, options), directories, chunksize=1)
    refusal_list_path = Path(__file__).parent / "refusals" / f"{arguments.suite}-{target}.txt"
    refused = [name for name, kind, _ in results if kind == "refused"]
    if arguments.update:
        refusal_list_path.write_text("".join(f"{name}\n" for name in refused))
    known_refusals = set(refusal_list_path.read_text().split()) if refusal_list_path.exists() else set()
    all_passed = True
    for name, kind, detail in results:
        # The list applies to the default options. With other options, any case may be refused.
        expected = kind == "refused" if name in known_refusals else kind == "right"
        passes = expected or (bool(options) and kind in ("right", "refused"))
        if not passes or (arguments.verbose and kind != "right"):
            hint = "; remove it from the refusal list with --update" if kind == "right" else ""
            print(f"  {name}: {kind}{hint} {detail[:400]}")
        all_passed &= passes
    counts = Counter(kind for _, kind, _ in results)
    summary = ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
    title = " ".join([arguments.suite, "to", target, *options])
    print(f"{title}: {summary} of {len(results)} ({counts['right'] / len(results):.1%} right)")
    return all_passed


def list_cases(arguments: argparse.Namespace, target: str) -> list[Path]:
    root = (
        arguments.directory
        or (ROOT / "build" if arguments.suite == "zoo" else ROOT.parent / "shared") / arguments.suite
    )
    if arguments.suite == "node":
        directories = list_node_test_directories()
    elif arguments.suite == "faults":
        directories = list_fault_directories(root, target)
    else:
        directories = list_case_directories(root)
    return [path for path in directories if re.search(arguments.only, f"{path.parent.name}/{path.name}")]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.conformance", description=__doc__)
    parser.add_argument("suite", choices=["node", "corpus", "faults", "zoo"])
    parser.add_argument("targets", nargs="+", choices=TARGETS)
    parser.add_argument(
        "--folder", dest="directory", type=Path, help="the directory of the corpus, the faults or the zoo"
    )
    parser.add_argument("--only", default="", help="check the cases whose path matches this regular expression")
    parser.add_argument("--options", default="", help="more options for nnx, as in --options='--opset 13'")
    parser.add_argument("--update", action="store_true", help="rewrite the list of known refusals")
    parser.add_argument("--verbose", action="store_true", help="show the known refusals too")
    arguments = parser.parse_args()
    if arguments.update and (arguments.only or arguments.options):
        parser.error("--update needs the whole suite, with the default options")
    suite_results = [check_suite(arguments, target, list_cases(arguments, target)) for target in arguments.targets]
    return 0 if all(suite_results) else 1


if __name__ == "__main__":
    sys.exit(main())
