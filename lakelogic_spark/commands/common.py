"""Arguments and output that several commands share."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from lakelogic_spark.engine.definitions import load_contract, load_contracts
from lakelogic_spark.errors import LakelogicError, RunError, SpecError, as_our_error, brief
from lakelogic_spark.reports.html import pages as html
from lakelogic_spark.spec import storage
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.formats.files import kind_of
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.migration import Migration

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from lakelogic_spark.spark.small_start import SmallStart


NAMED_HELP = "the same, for tasks with named parameters"


class Printable(Protocol):
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]: ...


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError("write a name, '=' and a value")
    return name, value


def _run_id(text: str) -> str:
    if not text.strip() or "{{" in text:
        raise argparse.ArgumentTypeError(
            f"'{text}' is empty or an unfilled template, which would name every batch alike"
        )
    return text


def repeatable(metavar: str, about: str) -> dict[str, Any]:
    """The settings of a flag that gives a list; for NAME=VALUE, one of pairs."""
    kind = _pair if "=" in metavar else str
    return {
        "type": kind,
        "action": "append",
        "default": [],
        "metavar": metavar,
        "help": f"{about}; repeatable",
    }


_FLAGS: dict[str, dict[str, Any]] = {
    "--link": repeatable("NAME=LOCATION", "read this instead of a link"),
    "--target": {"metavar": "LOCATION", "help": "the table of good rows: a path, a URI or table:NAME"},
    "--quarantine": {"metavar": "LOCATION", "help": "the table of bad rows"},
    "--var": repeatable("NAME=VALUE", "a value for {NAME}"),
    "--env": {"metavar": "NAME", "help": "the environment; for ODCS, also a server"},
    "--object": {"metavar": "NAME", "help": "one table of an ODCS file"},
    "--run-id": {"type": _run_id, "metavar": "ID", "help": "names the batch; a retry never doubles a row"},
    "--report": repeatable("FILE", "write the report: JSON, or HTML for *.html"),
    "--dry-run": {"action": "store_true", "help": "evaluate and report, but change no table"},
    "--warehouse": {"metavar": "DIR", "help": "where table names live if we start Spark (./lakehouse)"},
}


def add_flags(parser: argparse.ArgumentParser, flags: str) -> None:
    """Add flags that mean the same to every command."""
    for flag in flags.split():
        parser.add_argument(flag, **_FLAGS[flag])


def options(arguments: argparse.Namespace, names: str) -> dict[str, Any]:
    """The arguments that a workflow takes under their own names."""
    return {name: getattr(arguments, name) for name in names.split()}


def add_file(parser: argparse.ArgumentParser, metavar: str, *flags: str) -> None:
    """The file, by position or after one of `flags`."""
    parser.add_argument("file", nargs="?", metavar=metavar)
    parser.add_argument(*flags, dest="named_file", metavar="FILE", help=NAMED_HELP)


def the_file(arguments: argparse.Namespace) -> str:
    if bool(arguments.file) == bool(arguments.named_file):
        raise SpecError("give the YAML file exactly once", hint="See --help.")
    return str(arguments.file or arguments.named_file)


@contextmanager
def spark_for(
    arguments: argparse.Namespace,
    packages: Sequence[str] = (),
    *,
    using: Iterable[Contract | Migration] = (),
    small: Callable[[], SmallStart | None] = lambda: None,
) -> Iterator[SparkSession]:
    """The active session, or one of our own for the block, with the connectors for all that it is `using`.

    `small` gives a quicker way to start it, if that suits the work.
    """
    try:
        from lakelogic_spark.engine.connectors import connectors_for
        from lakelogic_spark.engine.details import details_wanted
        from lakelogic_spark.spark.session import spark_session
    except ModuleNotFoundError as error:
        hint = 'Use spark-submit, or install this package with its extra: pip install ".[spark]"'
        raise RunError(f"this command needs Spark, and {error.name} is not installed", hint=hint) from error
    packages, reports = [*packages, *connectors_for(using, vars(arguments))], getattr(arguments, "report", ())
    start = quick.session if (quick := small()) else spark_session
    with (
        start(arguments.warehouse, verbose=arguments.verbose, packages=packages) as spark,
        details_wanted(any(map(_is_html, reports))),
    ):
        for name in filter(storage.is_remote, reports):
            _try_writing(name)
        yield spark


@contextmanager
def reporting(arguments: argparse.Namespace, blank: Callable[[str], Printable]) -> Iterator[None]:
    """Write the reports if the block fails. `blank` makes one for an error that came before any work."""
    require_writable(arguments.report)
    try:
        yield
    except Exception as error:
        failure = as_our_error(error)
        if failure.report:
            show(failure.report)
        for name in arguments.report:
            try:
                write_reports(failure.report or blank(brief(failure)), [name])
            except LakelogicError as unwritten:  # The first error is the one to exit with.
                if name not in brief(failure):
                    print(unwritten, file=sys.stderr)
        raise


def write_reports(report: Printable, files: Iterable[str]) -> None:
    for name in files:
        if _is_html(name):
            write_text(name, html.render(report))
        else:
            write_text(name, json.dumps(report.to_dict(), indent=2, ensure_ascii=False) + "\n")


def _is_html(name: str) -> bool:
    return name.lower().endswith((".html", ".htm"))


def write_text(name: str, text: str) -> None:
    try:
        storage.write(name, text)
    except OSError as error:
        message = f"cannot write the report {name}: {error.strerror}"
        raise RunError(message, hint="Name a file in a writable folder.") from error


def require_writable(files: Iterable[str]) -> None:
    """Refuse a report that could not be written, before the work rather than after it.

    One at a URI is tried when Spark has started.
    """
    for name in (storage.plain(name) for name in files if not storage.is_remote(name)):
        folder = next(parent for parent in Path(name).absolute().parents if parent.exists())
        if Path(name).is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
            message = f"cannot write the report {name}"
            raise SpecError(message, hint="Give --report a file in a writable folder.")


def _try_writing(uri: str) -> None:
    files, probe = storage.remote(uri), f"{uri}.lakelogic_probe"
    try:
        if uri.endswith("/") or Location(uri).is_root or files.is_folder(uri):
            raise IsADirectoryError(0, "it is a folder")
        files.write(probe, b"")
    except OSError as error:
        message = f"cannot write the report {uri}: {error.strerror}"
        raise SpecError(message, hint="Give --report a file in a writable folder.") from error
    with suppress(OSError):  # A role may be allowed to write, and not to delete.
        files.remove(probe)


def show(report: Printable, shown: set[str] | None = None) -> None:
    """Warnings to standard error, the summary to standard output. Those in `shown` are not repeated."""
    shown = set() if shown is None else shown
    for text in (text for text in report.warnings if text not in shown):
        print(f"warning: {text}", file=sys.stderr)
        shown.add(text)
    print(report, flush=True)


def contract_at(path: str, arguments: argparse.Namespace) -> Contract:
    _require_contract(path)
    return load_contract(
        path, variables=dict(arguments.var), env=arguments.env, object=getattr(arguments, "object", None)
    )


def contracts_at(path: str, arguments: argparse.Namespace) -> list[Contract]:
    """An ODCS file may hold several."""
    _require_contract(path)
    return load_contracts(path, dict(arguments.var), arguments.env, arguments.object)


def has_several(path: str, arguments: argparse.Namespace) -> bool:
    """Whether it is a project: a folder, or a file of several tables of which none is chosen."""
    if not storage.is_folder(path):
        return len(contracts_at(path, arguments)) > 1
    if arguments.object:
        raise SpecError("--object applies to one file, not to a folder", hint="Use --select.")
    return True


def refuse_for_several(path: str, arguments: argparse.Namespace, flags: str) -> None:
    if single := next((flag for flag in flags.split() if getattr(arguments, flag)), None):
        if storage.is_folder(path):
            raise SpecError(
                f"--{single} applies to one contract, not to a folder", hint="Use --var or --env."
            )
        raise SpecError(
            f"--{single} applies to one table, and {path} has several", hint="Choose one with --object."
        )


def _require_contract(path: str) -> None:
    if kind_of(path) != "contract":
        message = f"{path} is not a contract"
        raise SpecError(message, hint="Use 'migrate' for a migration, and 'test' for tests.")
