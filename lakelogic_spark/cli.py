"""The command line: arguments in, an exit code out."""

import argparse
import importlib
import logging
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lakelogic_spark.errors import as_our_error, scrub
from lakelogic_spark.version import VERSION

# Each is a module of `commands` with `configure(parser)` and `execute(arguments) -> int`.
COMMANDS = {
    "run": "Run a contract, or a folder of them in dependency order.",
    "check": "Check contracts, migrations and tests, without Spark.",
    "compile": "Print the SQL of each view, by phase.",
    "status": "Show each table's last runs, quarantine and service levels; exit 1 on a breach.",
    "migrate": "Load a migration's target, then validate it.",
    "validate": "Validate a migration's target, whoever loaded it.",
    "sync": "Bring a migration's target up to date by fetching what differs, then validate it.",
    "replay": "Evaluate quarantined rows again, and publish those that now pass.",
    "erase": "Remove a subject from a contract's or a folder's tables, and keep it out.",
    "diff": "Show what a change to a contract does.",
    "test": "Run given/expect tests of contracts.",
    "export": "Print a contract in the Open Data Contract Standard.",
    "init": "Print a first contract for a file or a table, or a first migration for a database.",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code: 0 done, 1 the data failed, 2 a mistake, 3 could not run."""
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        arguments = _parser(words[0] if words else "").parse_args(words)
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        with _progress_to_stderr():
            return int(arguments.execute(arguments))
    except Exception as error:  # Even a fault of ours must not exit 1, which says that the data failed.
        if arguments.verbose:
            print(scrub(traceback.format_exc(), foreign=True), file=sys.stderr)
        failure = as_our_error(error)
        print(failure, file=sys.stderr)
        return failure.exit_code


def console() -> None:
    """The console script. It returns on success: a Databricks task can fail on any SystemExit."""
    if status := main():
        sys.exit(status)


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lakelogic-spark",
        description="Data contracts and migrations for Delta Lake.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {VERSION}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name == chosen:
            module = importlib.import_module(f"lakelogic_spark.commands.{name}")
            module.configure(command)
            command.add_argument(
                "--verbose", action="store_true", help="show tracebacks and Spark's own output"
            )
            command.set_defaults(execute=module.execute)
    return parser


@contextmanager
def _progress_to_stderr() -> Iterator[None]:
    log, handler = logging.getLogger("lakelogic_spark"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    level, propagate = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
