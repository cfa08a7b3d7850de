"""A project: a folder's contracts, and which of them wait for which."""

from __future__ import annotations

import graphlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from lakelogic_spark.compiler.effects import user_sql
from lakelogic_spark.engine.definitions import check_file, errors_in
from lakelogic_spark.engine.scheduler import Overlap, run_in_order
from lakelogic_spark.errors import LakelogicError, Problem, SpecError, brief, suggest, warning
from lakelogic_spark.reports.model import now
from lakelogic_spark.reports.project import ProjectReport, left_out_lines
from lakelogic_spark.reports.run import RunReport
from lakelogic_spark.spec import storage
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.formats.files import is_whole_test, kind_of, passed_over, yaml_files
from lakelogic_spark.spec.location import Location
from lakelogic_spark.sql.analysis import tables_read
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.types import find

PARALLEL = 4
"""How many contracts run at once, unless the caller says."""

_TEST = "a test"


@dataclass(frozen=True)
class Project:
    """The checked contracts to run, and by position those that each waits for. Loading it needs no Spark.

    `left_out` has the reason for every other file of the folder.
    """

    contracts: Sequence[Contract]
    needs: Mapping[int, set[int]]
    left_out: Mapping[str, str]

    @staticmethod
    def load(
        folder: str,
        variables: Mapping[str, object] | None,
        env: str | None,
        links: Iterable[str],
        select: Sequence[str] | None = None,
    ) -> Project:
        """Only the mistakes of the contracts that are to run are raised."""
        folder = storage.plain(folder)
        reasons = {path: _why_no_contract(path) for path in yaml_files(folder)}
        files = {path: check_file(path, variables, env) for path in reasons if not reasons[path]}
        found = [contract for file in files.values() for contract in file.contracts]
        if problems := [p for file in files.values() if not file.contracts for p in errors_in(file.problems)]:
            raise SpecError(problems)
        reasons |= {path: "it has no table" for path, file in files.items() if not file.contracts}
        if not found:
            message = (
                f"there is no contract in {folder}"
                if storage.is_folder(folder)
                else f"{folder} is not a contract"
            )
            raise SpecError(message, hint="Use 'migrate' for a migration.")
        chosen = range(len(found)) if select is None else _selected(found, folder, select)
        contracts, others = list[Contract](), list[Contract]()
        for position, contract in enumerate(found):
            if contract.disabled_at or position not in chosen:
                name = contract.where.file + (f" ({contract.part})" if contract.part else "")
                reasons[name] = "enabled: false" if contract.disabled_at else "not selected"
                others.append(contract)
            else:
                contracts.append(contract)
        if problems := [problem for c in contracts for problem in errors_in(c.warnings)]:
            raise SpecError(dict.fromkeys(problems))
        declared = [link.name for contract in found for link in contract.links]
        if unknown := next((name for name in links if not find(name, declared)), None):
            message = f"no contract in {folder} has a link '{unknown}'"
            raise SpecError(message, hint=suggest(unknown, declared))
        left_out = {path: reason for path, reason in (reasons | passed_over(folder)).items() if reason}
        return Project(list(map(_draining, contracts)), dependencies(contracts, others), left_out)

    @property
    def in_order(self) -> list[Contract]:
        return [
            self.contracts[position] for position in graphlib.TopologicalSorter(self.needs).static_order()
        ]

    def run(
        self, run_id: str, run: Callable[[Contract], RunReport], overlap: Overlap[int] | None = None
    ) -> tuple[ProjectReport, list[LakelogicError]]:
        """Call `run` on each contract that waits for no failure. Return the report and the errors."""
        whole = ProjectReport(run_id=run_id, status="skipped", finished_at=now())
        reports, errors = dict[int, RunReport](), dict[int, LakelogicError]()
        whole.left_out = dict(self.left_out)
        # Tests belong in a project, so they are listed but not warned of.
        whole.warnings = left_out_lines({path: why for path, why in self.left_out.items() if why != _TEST})

        def attempt(position: int) -> bool:
            contract = self.contracts[position]
            try:
                reports[position] = run(contract)
            except LakelogicError as error:
                errors[position] = error
                reports[position] = error.report or RunReport(
                    contract.name, run_id=run_id, error=brief(error)
                )
            return position not in errors

        def skip(position: int, cause: int) -> None:
            name, error = self.contracts[position].name, f"{self.contracts[cause].name} failed"
            reports[position] = RunReport(name, run_id=run_id, status="skipped", error=error)

        order = run_in_order(self.needs, attempt, skip, overlap)
        for position in order:
            whole.add(reports[position])
        return whole, [errors[position] for position in order if position in errors]


def _draining(contract: Contract) -> Contract:
    """A stream that kept running would keep the contracts after it from ever starting."""
    if not (topic := contract.source.topic) or topic.interval is None:
        return contract
    said = warning(
        "in a folder's run, a stream loads what is there and stops", topic.where, "Run its file alone."
    )
    source = replace(contract.source, topic=replace(topic, interval=None))
    return replace(contract, source=source, warnings=(*contract.warnings, said))


def _why_no_contract(path: str) -> str:
    with suppress(SpecError):  # A file that cannot be read is taken for a contract, and refused as one.
        if (kind := kind_of(path)) == "test":
            return _TEST if is_whole_test(path) else "taken for a test"
        return "a migration" if kind == "migration" else ""
    return ""


def _selected(contracts: Sequence[Contract], folder: str, select: Sequence[str]) -> set[int]:
    """The positions that `select` names; for `+NAME`, also those that they wait for, however indirectly."""
    chosen: set[int] = set()
    upstream: set[int] = set()
    for text in select:
        pattern = os.path.normpath(text.removeprefix("+"))
        matches = {n for n, contract in enumerate(contracts) if _matches(contract, folder, pattern)}
        if not matches:
            known = [name for contract in contracts for name in _names(contract)]
            raise SpecError(f"'{text}' selects no contract in {folder}", hint=suggest(pattern, known))
        (upstream if text.startswith("+") else chosen).update(matches)
    if upstream:
        faulty = {position for position, c in enumerate(contracts) if errors_in(c.warnings)}
        # Of a faulty contract only the target matters here. If that is unknown, it may be needed.
        chosen |= {position for position in faulty if not contracts[position].target.location}
        needs = _needs([replace(c, steps=()) if n in faulty else c for n, c in enumerate(contracts)], (), [])
        while more := {n for p in upstream if not contracts[p].disabled_at for n in needs[p]} - upstream:
            upstream |= more
    return chosen | upstream


def _matches(contract: Contract, folder: str, pattern: str) -> bool:
    """By a name, by a path from `folder`, or by a path from the working directory."""
    file = Path(contract.where.file).relative_to(folder)
    paths = [str(path) for path in (file, *file.parents)]
    names = (*_names(contract), file.name, *paths[:-1])
    return any(fnmatchcase(name.lower(), pattern.lower()) for name in names) or any(
        os.path.abspath(pattern) == os.path.abspath(os.path.join(folder, path)) for path in paths
    )


def _names(contract: Contract) -> list[str]:
    stem = os.path.splitext(os.path.basename(contract.where.file))[0]
    return [name.lower() for name in (contract.name, stem, contract.dataset, contract.table_name) if name]


def dependencies(contracts: Sequence[Contract], others: Iterable[Contract] = ()) -> dict[int, set[int]]:
    """For each contract, by position, those that it reads or `depends_on`. Nothing waits for `others`."""
    problems: list[Problem] = []
    needs = _needs(contracts, others, problems)
    if problems:
        raise SpecError(problems)
    return needs


def _needs(
    contracts: Sequence[Contract], others: Iterable[Contract], problems: list[Problem]
) -> dict[int, set[int]]:
    writers = _writers(contracts, problems)
    absent = {name for other in others for name in _names(other)}
    known: dict[str, set[int]] = {}
    for position, contract in enumerate(contracts):
        for name in _names(contract):
            known.setdefault(name, set()).add(position)

    def writers_of(places: set[str]) -> set[int]:
        read = (written for written in writers if any(covers(written, place) for place in places))
        return {position for written in read for position in writers[written]}

    needs: dict[int, set[int]] = {}
    for position, contract in enumerate(contracts):
        needs[position] = writers_of(_inputs(contract) | tables_in_sql(contract, certain=True)) - {position}
        for name, where in contract.depends_on.items():
            stem = name.lower().rpartition("/")[2].removesuffix(".yaml").removesuffix(".yml")
            found = known.get(name.lower(), known.get(stem, set()))
            if absent & {name.lower(), stem}:
                needs[position] |= found - {position}
            elif found:
                needs[position] |= found - {position} or found
            else:
                problems.append(Problem(f"the folder has no contract '{name}'", where, suggest(name, known)))
    if cycle := [contracts[position] for position in _cycle(needs)]:
        message = f"these contracts wait for each other: {' -> '.join(c.name for c in cycle)}"
        problems.append(Problem(message, cycle[0].where, "Remove one depends_on, source or link."))
    # SQL that could not be parsed waits for whatever it names, unless that would close a cycle.
    for position, contract in enumerate(contracts):
        for other in sorted(writers_of(tables_in_sql(contract, certain=False))):
            if not _cycle(needs | {position: needs[position] | {other}}):
                needs[position].add(other)
    return needs


def _cycle(needs: Mapping[int, set[int]]) -> list[int]:
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def _writers(contracts: Sequence[Contract], problems: list[Problem]) -> dict[str, set[int]]:
    """The contracts that write each table, by the table's identity."""
    writers: dict[str, set[int]] = {}
    for position, contract in enumerate(contracts):
        if target := contract.target.location:
            quarantine = contract.quarantine.location or target.with_suffix("_quarantine")
            for place in map(_identity, filter(None, (target, quarantine, contract.state))):
                for other in writers.get(place, ()):
                    problems += _clash(
                        contract, contracts[other], place, is_target=place == _identity(target)
                    )
                writers.setdefault(place, set()).add(position)
    return writers


def _clash(contract: Contract, other: Contract, place: str, *, is_target: bool) -> list[Problem]:
    """Why two contracts cannot share a table, if they cannot."""
    shared = f"this contract and {other.where.file} both write {place}"
    if contract.name == other.name:
        hint = "Rename one, or give it an identity of its own: with the run id, that identifies a batch."
        return [Problem(f"{shared}, and have one file name", contract.where, hint)]
    if is_target and contract.target.strategy == other.target.strategy == "overwrite":
        return [Problem(f"{shared}, and each overwrites it", contract.where, "Give each its own target.")]
    return []


def _identity(location: Location, *, reading: bool = False) -> str:
    with suppress(SpecError):  # An unset variable fails the contract that needs it, when it runs.
        location = location.resolved(reading=reading)
    return location.identity


def covers(written: str, read: str) -> bool:
    """Whether reading one identity, which may be a glob, meets the other."""
    return written == read or read.startswith(f"{written}/") or fnmatchcase(written, read)


def _inputs(contract: Contract) -> set[str]:
    specs = [contract.source, *(link.source for link in contract.links)]
    return {_identity(spec.location, reading=True) for spec in specs if spec.location.text}


def tables_in_sql(contract: Contract, *, certain: bool) -> set[str]:
    """The catalog tables that the contract's SQL reads, or else those that it may read."""
    own, source = [*contract.aliases, *(link.name for link in contract.links)], contract.source
    queries = [(sql, own) for sql in user_sql(contract)]
    queries += [(source.sql, [])] if source.sql and not source.connection else []
    return {
        Location("table:" + ".".join(map(identifier, parts))).identity
        for found, bound in ((tables_read(sql), bound) for sql, bound in queries)
        for parts in found.names
        if found.certain == certain and (len(parts) > 1 or not find(parts[0], bound))
    }
