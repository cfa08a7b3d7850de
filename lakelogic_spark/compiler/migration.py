"""A migration as views: sources, joins, filter and fields in one, then the checks of its conversions."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from lakelogic_spark.compiler.casts.convert import PLAIN
from lakelogic_spark.compiler.casts.epoch import in_utc
from lakelogic_spark.compiler.checks import groups
from lakelogic_spark.compiler.checks.groups import Check
from lakelogic_spark.compiler.expressions import Expressions, SourceColumn
from lakelogic_spark.compiler.flow import Flow
from lakelogic_spark.compiler.offline import as_script
from lakelogic_spark.compiler.plan import Compiled, Count, RunConstants
from lakelogic_spark.compiler.quarantine import QuarantineOwner, quarantine_view
from lakelogic_spark.compiler.relation import Catalog, Fragment, OfflineCatalog, Relation, View, select_list
from lakelogic_spark.errors import FilePosition, Problem, SpecError, suggest
from lakelogic_spark.spec.migration import MappedField, Migration, Reference
from lakelogic_spark.spec.read_options import value_options
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.spec.values import ValueFormat, date_format
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.determinism import nondeterminism
from lakelogic_spark.sql.hidden import REASON
from lakelogic_spark.sql.quoting import identifier, literal
from lakelogic_spark.sql.scanning import embed, mentions
from lakelogic_spark.sql.text import MAX_EXAMPLE_LENGTH, as_text
from lakelogic_spark.sql.types import STRING, TIMESTAMP_NTZ, DataType, find

UNREADABLE_LINE = (
    f"CASE WHEN {hidden.RAW} IS NOT NULL THEN "
    f"concat_ws(': ', 'Unreadable line', {hidden.CAUSE}, left({hidden.RAW}, {MAX_EXAMPLE_LENGTH})) END"
)
"""The `REASON` of a line that could not be parsed."""

MISREAD = "The row did not arrive as the database holds it: its hash differs"

_LINE = (hidden.FILE, hidden.RAW, hidden.CAUSE)
_NO_TEXT = "CAST(NULL AS STRING)"
_OWN_CALLS = re.compile(r"(?i)\b(to_int|to_long|to_boolean|normalize_text)\s*\(")


@dataclass(frozen=True, kw_only=True)
class CompiledMigration(Compiled):
    """A compiled migration. `expected` is every mapped row, with `REASON` on those that cannot be."""

    expected: Relation


def compile_migration(
    migration: Migration, catalog: Catalog, sources: Mapping[str, Relation], run: RunConstants
) -> CompiledMigration:
    """Define every view in `catalog`. `sources` are by alias."""
    return _Planner(migration, catalog, sources, run).build()


def compile_offline(migration: Migration) -> str:
    """The views as a script, for sources whose columns are all taken to be text."""
    if migration.tables:
        scripts = (compile_offline(table) for table in migration.tables.settings.values())
        return "\n\n".join(["-- A table without settings is copied as it is.", *scripts])
    sources = {source.alias: Relation(source.name, {}, open=True) for source in migration.sources}
    read = [f"-- `{source.name}` is {' '.join(str(source.spec).split())}" for source in migration.sources]
    planner = _Planner(migration, OfflineCatalog(), sources, RunConstants())
    everything = View("mapping", f"SELECT *\n{planner.filtered()}", "map", "the mapping")
    views = planner.build().plan.views if migration.fields else [everything]
    note = "-- Approximate: without Spark every source column counts as text, and none is checked."
    return "\n".join([note, *read, "", as_script(views)])


class _Planner:
    def __init__(
        self, migration: Migration, catalog: Catalog, sources: Mapping[str, Relation], run: RunConstants
    ) -> None:
        self.migration, self.sources, self.run = migration, sources, run
        self.flow = Flow(catalog, sources[migration.first], utc=run.utc)
        self.probes = self.flow.probe()
        self.values = {source.alias: _values(source.spec) for source in migration.sources}
        self.expressions = Expressions(self.qualified, self.type_of, run.utc)
        self.parts: list[Fragment] = []
        self.checks: list[Check] = []
        self.reasons: list[str] = []
        self.verdicts: dict[str, str] = {}
        self.joined = self.join()

    def build(self) -> CompiledMigration:
        flow, migration = self.flow, self.migration
        self.check_odd_values()
        outputs = self.outputs()
        slots = {name: f"{hidden.PREFIX}field_{n}" for n, name in enumerate(outputs)}
        kept = self.source_values() if self.checks else {}
        flow.at("map", "the mapping", migration.where)
        self.map({**kept, **{slots[name]: sql for name, sql in outputs.items()}, **self.verdicts})
        fields = {name: identifier(slot) for name, slot in slots.items()}
        expected = self.expected(fields)

        flow.count_after("mapping")
        flow.reject_unparsed()
        flow.add_checks("convert", checks=self.checks)
        flow.at("output", "the target", None)
        carried = [name for name in flow.rows.hidden if name in (*groups.REJECTION_COLUMNS, hidden.FILE)]
        flow.query(fields, f"FROM {flow.rows.sql}", carried=carried, closed=True, role="marked")
        good = flow.count_and_split()
        if good.hidden:
            good = flow.view(f"{select_list(good.expressions())}\nFROM {good.sql}", good.columns)
        title = f"{migration.name} (v{migration.version})" if migration.version else migration.name
        bad = quarantine_view(flow, QuarantineOwner(migration.name, title), self.run)
        mapped = next(entry for entry in flow.plan.counts if isinstance(entry, Count))
        flow.plan.counts[:] = [*self.counts(mapped), *flow.plan.groups]
        return CompiledMigration(flow.plan, good, bad, self.run, expected=expected)

    def table(self, alias: str) -> str:
        """A source in a FROM clause. Lines that could not be parsed have no values to join by."""
        rows = self.sources[alias]
        if self.migration.joins and hidden.RAW in rows.hidden:
            return f"(SELECT * FROM {rows.sql} WHERE {hidden.RAW} IS NULL) AS {identifier(alias)}"
        return f"{rows.sql} AS {identifier(alias)}"

    def join(self) -> str:
        clauses = f"FROM {self.table(self.migration.first)}"
        for join in self.migration.joins:
            clauses += f"\n{join.kind} JOIN {self.table(join.alias)} ON {embed(join.on)}"
            self.parts.append(Fragment(f"the join to '{join.alias}'", join.where, f"SELECT 1 {clauses}"))
        if condition := self.migration.filter:
            query = f"SELECT 1 {clauses} WHERE {embed(condition)}"
            self.parts.append(Fragment("the filter", self.migration.filter_at, query))
        return clauses

    def unparsed(self) -> dict[str, Relation]:
        return {alias: rows for alias, rows in self.sources.items() if hidden.RAW in rows.hidden}

    def filtered(self) -> str:
        """FROM and WHERE. No filter may drop a line that could not be parsed, or judge an odd value."""
        if not self.migration.filter:
            return self.joined
        condition = embed(self.migration.filter)
        named = mentions(self.migration.filter)
        if odd := [sql for (_, name), sql in self.odd_values().items() if name.lower() in named]:
            condition = f"IF(coalesce({', '.join(odd)}, NULL) IS NULL, {condition}, TRUE)"
        if self.unparsed() and not self.migration.joins:
            condition = f"IF({hidden.RAW} IS NULL, {condition}, TRUE)"
        return f"{self.joined}\nWHERE {condition}"

    def map(self, columns: dict[str, str]) -> None:
        """The one view that sees the sources' aliases."""
        migration, flow, unparsed = self.migration, self.flow, self.unparsed()
        first, inline = identifier(migration.first), bool(unparsed) and not migration.joins
        carried = {
            name: f"{first}.{name}" if name in self.sources[migration.first].hidden else _NO_TEXT
            for name in (_LINE if unparsed else _LINE[:1])
        }
        steps = "".join(f"\n  {item}," for done in self.expressions.conversions for item in done.columns)
        sql = f"{select_list(columns | carried).replace('SELECT', f'SELECT{steps}', 1)}\n{self.filtered()}"
        if steps:
            sql = f"{select_list({name: identifier(name) for name in columns | carried})}\nFROM ({sql})"
        for rows in () if inline else unparsed.values():
            blanks = "".join("NULL, " for _ in columns)
            lines = f"FROM {rows.sql} WHERE {hidden.RAW} IS NOT NULL"
            sql += f"\nUNION ALL SELECT {blanks}{', '.join(_LINE)} {lines}"
        reasons = [
            *(rows.staging_reason for rows in self.sources.values()),
            "it has joins" if migration.joins else "",
            *(f"it {reason}" for text in migration.user_sql if (reason := _nondeterminism(text))),
        ]
        like = replace(flow.rows, open=False, staging_reason=next(filter(None, reasons), ""))
        flow.rows = flow.view(sql, dict.fromkeys(columns | carried, STRING), parts=self.parts, like=like)

    def odd_values(self) -> dict[tuple[str, str], str]:
        """By alias and column, the SQL of a database's text for a value that Spark could not hold."""
        return {
            (alias, name): f"try_element_at({identifier(alias)}.{hidden.ODD}, {literal(name)})"
            for alias, rows in self.sources.items()
            for name in rows.odd
        }

    def check_odd_values(self) -> None:
        for (alias, name), text in self.odd_values().items():
            loss = f"{hidden.PREFIX}lost_{len(self.checks)}"
            self.verdicts[loss] = f"left({text}, {MAX_EXAMPLE_LENGTH})"
            if name == hidden.MISREAD:
                self.checks.append(Check("row_hash", f"{loss} IS NULL", MISREAD))
                self.reasons.append(f"concat({literal(MISREAD)}, {loss})")
            else:
                self.check_loss(name, loss, self.sources[alias].columns[name], self.migration.where)

    def check_loss(self, name: str, loss: str, kind: DataType, where: FilePosition) -> None:
        """The column `loss` has the text of each value that did not become a `kind`."""
        message = f"Type Mismatch: {name} cannot be cast to {kind}"
        self.checks.append(Check(f"{name}_type", f"{loss} IS NULL", message, where=where))
        before, after = literal(f"{name}: '"), literal(f"' cannot be converted to {kind}")
        self.reasons.append(f"concat({before}, {loss}, {after})")

    def outputs(self) -> dict[str, str]:
        if not self.migration.fields:
            return self.every_column()
        outputs, problems = {}, []
        for field in self.migration.fields:
            try:
                outputs[field.name] = self.output(field)
            except SpecError as error:
                problems += error.problems
        if problems:
            raise SpecError(dict.fromkeys(problems))
        return outputs

    def every_column(self) -> dict[str, str]:
        outputs: dict[str, str] = {}
        owners: dict[str, str] = {}
        for source in self.migration.sources:
            for name in self.sources[source.alias].columns:
                if owner := owners.get(name.lower()):
                    message = f"sources '{owner}' and '{source.name}' both have a column '{name}'"
                    raise SpecError(message, source.where, "List the output columns under 'fields'.")
                sql, is_local = (
                    self.column(source.alias, name).sql,
                    name in self.sources[source.alias].local_times,
                )
                owners[name.lower()], outputs[name] = source.name, in_utc(sql) if is_local else sql
        return outputs

    def output(self, field: MappedField) -> str:
        if hidden.is_hidden(field.name):
            raise SpecError(f"names that start with {hidden.PREFIX} are reserved", field.where, "Rename it.")
        conversions, start = self.expressions.conversions, len(self.expressions.conversions)
        sources = [self.referenced(reference) for reference in field.sources]
        sql = self.expressions.compile(field.expression, sources, field.target_type, field.where)
        steps = "".join(f"{item}, " for done in conversions[start:] for item in done.columns)
        self.parts.append(
            Fragment(f"field '{field.name}'", field.where, f"SELECT {steps}{sql} {self.joined}")
        )
        for done in (done for done in conversions[start:] if done.ok != "TRUE"):
            loss = f"{hidden.PREFIX}lost_{len(self.checks)}"
            text = f"left({as_text(done.given, done.given_type, utc=self.run.utc)}, {MAX_EXAMPLE_LENGTH})"
            self.verdicts[loss] = f"CASE WHEN NOT {done.ok} THEN {text} END"
            self.check_loss(field.name, loss, done.target, field.where)
        read = mentions(field.expression) | {reference.column.lower() for reference in field.sources}
        is_local = any(name.lower() in read for rows in self.sources.values() for name in rows.local_times)
        if (
            is_local
            and not field.target_type
            and not steps
            and self.type_of(sql, field.where) == TIMESTAMP_NTZ
        ):
            return in_utc(sql)
        return sql

    def expected(self, fields: dict[str, str]) -> Relation:
        flow = self.flow
        reasons = [UNREADABLE_LINE, *self.reasons] if self.unparsed() else self.reasons
        columns = fields | ({REASON: f"coalesce({', '.join(reasons)})"} if reasons else {})
        return flow.view(f"{select_list(columns)}\nFROM {flow.rows.sql}", role="expected")

    def source_values(self) -> dict[str, str]:
        """The source columns that the fields read, which the quarantine keeps. Namesakes keep their alias."""
        fields = self.migration.fields
        named = {name for field in fields for name in mentions(field.expression)}
        listed = {self.referenced(r).sql for field in fields for r in field.sources}
        every = ((alias, name) for alias, rows in self.sources.items() for name in rows.columns)
        odd = self.odd_values()
        used = [
            (a, name)
            for a, name in every
            if not fields or name.lower() in named or self.column(a, name).sql in listed or (a, name) in odd
        ]
        counts = Counter(name.lower() for _, name in used)

        def value(alias: str, name: str) -> str:
            sql, kind = self.column(alias, name).sql, self.sources[alias].columns[name]
            if (alias, name) not in odd:
                return sql
            return f"coalesce({odd[alias, name]}, {as_text(sql, kind, utc=self.run.utc)})"

        return {n if counts[n.lower()] == 1 else f"{a}.{n}": value(a, n) for a, n in used}

    def counts(self, mapped: Count) -> list[Count]:
        """The rows read, and those after the joins and after the filter. One view does all three."""
        migration = self.migration
        unparsed = self.unparsed().values() if migration.joins else ()
        aside = "".join(
            f" + (SELECT count(1) FROM {rows.sql} WHERE {hidden.RAW} IS NOT NULL)" for rows in unparsed
        )
        entering = {"joins": f"FROM {self.table(migration.first)}"} if migration.joins else {}
        entering |= {"filter": self.joined} if migration.filter else {}
        queries = [*(f"(SELECT count(1) {clauses}){aside}" for clauses in entering.values()), ""]
        steps = zip([None, *entering], queries, strict=True)
        return [Count(mapped.view, step, "pre", query) for step, query in steps]

    def column(self, alias: str, name: str) -> SourceColumn:
        sql = f"{identifier(alias)}.{identifier(name)}"
        return SourceColumn(sql, self.sources[alias].columns.get(name), self.values[alias])

    def qualified(self, alias: str, name: str) -> SourceColumn | None:
        owners = [owner for owner, rows in self.sources.items() if find(name, rows.columns)]
        known = find(alias, self.sources) if alias else owners[0] if len(owners) == 1 else None
        found = find(name, self.sources[known].columns) if known else None
        return self.column(known, found) if known and found else None

    def referenced(self, reference: Reference) -> SourceColumn:
        name, aliases = reference.column, [reference.alias] if reference.alias else list(self.sources)
        if not self.flow.catalog.online:
            return SourceColumn(".".join(map(identifier, filter(None, [reference.alias, name]))), STRING)
        matches = [column for alias in aliases if (column := self.qualified(alias, name))]
        if len(matches) > 1:
            hint = "Say which: write source: alias.column."
            raise SpecError(f"more than one source has a column '{name}'", reference.where, hint)
        if matches:
            return matches[0]
        head, *path = name.split(".")
        if path and (column := self.qualified(aliases[0], head)):
            kind = column.kind
            for step in path:
                inner = dict(kind.children) if kind and kind.kind == "struct" else {}
                kind = inner.get(find(step, inner) or step)
            if kind:
                return SourceColumn(".".join([column.sql, *map(identifier, path)]), kind, column.values)
        known = [column for alias in aliases for column in self.sources[alias].columns]
        owner = f"source '{reference.alias}' has no" if reference.alias else "no source has a"
        raise SpecError([Problem(f"{owner} column '{name}'", reference.where, suggest(name, known))])

    def type_of(self, sql: str, where: FilePosition) -> DataType:
        self.probes.at("map", "the expression", where)
        joins = [part for part in self.parts if part.label.startswith("the join")]
        return self.probes.view(f"SELECT {sql} AS value {self.joined}", parts=joins).type_of("value")


def _nondeterminism(sql: str) -> str:
    return nondeterminism(_OWN_CALLS.sub("coalesce(", sql))


def _values(source: SourceSpec) -> ValueFormat:
    """How a file spells numbers and dates. Its `null_values` are the reader's business."""
    stated = value_options(source.options)
    stated["date_formats"] = tuple(map(date_format, stated.get("date_formats", ())))
    return replace(PLAIN, **{name: value for name, value in stated.items() if name != "null_values"})
