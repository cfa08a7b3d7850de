"""Links as views, and how their keys meet ours."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from lakelogic_spark.compiler.casts.convert import NoCast, cast
from lakelogic_spark.compiler.flow import Flow
from lakelogic_spark.compiler.plan import LinkCheck
from lakelogic_spark.compiler.relation import Relation
from lakelogic_spark.compiler.scope import Scope, checked_sql
from lakelogic_spark.errors import Problem, SpecError
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.spec.source import Link
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.determinism import nondeterminism
from lakelogic_spark.sql.quoting import identifier, identifiers, literals
from lakelogic_spark.sql.scanning import mentions
from lakelogic_spark.sql.types import STRING, find


def define_links(flow: Flow, links: tuple[Link, ...], inputs: Mapping[str, Relation]) -> None:
    """Add each link to `flow.names`, after its `filter` or `query` and its `columns`."""
    for link in links:
        settings, rows = link.settings, inputs[link.name]
        flow.at("links", f"link {link.name}", settings.where)
        odd, rows = _used(link, rows.odd), flow.require_staging(flow.cast_void_to_string(rows))
        if odd:
            texts = f"explode(map_filter({hidden.ODD}, (name, text) -> text IS NOT NULL)) AS (name, text)"
            query = (
                f"SELECT DISTINCT name FROM (SELECT {texts} FROM {rows.sql}) WHERE name IN ({literals(odd)})"
            )
            flow.plan.link_checks.append(
                LinkCheck(flow.view(query, role="odd", like=rows).view, partial(_odd, link))
            )
        if hidden.RAW in rows.hidden:
            lines = (
                f"SELECT concat({hidden.FILE}, ': ', {hidden.CAUSE}) "
                f"AS line FROM {rows.sql} WHERE {hidden.RAW} IS NOT NULL"
            )
            view = flow.view(lines, role="lines", like=rows).view
            flow.plan.link_checks.append(LinkCheck(view, partial(_unparsed, link)))
        own = rows.data_query
        if "query" in settings:
            query = checked_sql(
                settings["query"].replace("{link}", identifier(link.name)), settings.at("query"), query=True
            )
            rows = flow.view(
                f"WITH {identifier(link.name)} AS ({own})\nSELECT * FROM {query}",
                like=replace(rows, staging_reason=f"link {link.name} is a query"),
            )
        elif "filter" in settings:
            condition = checked_sql(settings["filter"], settings.at("filter"), query=False)
            reason = nondeterminism(condition)
            like = replace(rows, staging_reason=reason and f"the filter of link {link.name} {reason}")
            rows = flow.view(f"{own} AS {identifier(link.name)} WHERE {condition}", rows.columns, like=like)
        if columns := settings.entries("columns"):
            names = [
                rows.resolve(name, columns.at(n), f"link '{link.name}'") for n, name in enumerate(columns)
            ]
            guess = {name: rows.type_of(name) for name in names}
            query = f"SELECT {identifiers(guess)} FROM {rows.sql}"
            rows = flow.view(query, guess, role="columns", like=replace(rows, open=False))
        flow.names[link.name] = flow.require_staging(rows)


def _used(link: Link, columns: tuple[str, ...]) -> list[str]:
    settings = link.settings
    if "query" in settings or not settings.get("columns"):
        return list(columns)
    return [
        name for name in columns if find(name, [*settings["columns"], *mentions(settings.get("filter", ""))])
    ]


def _odd(link: Link, found: list[str]) -> Problem:
    message = f"link '{link.name}' has a value in column '{found[0]}' that Spark's type cannot hold"
    return Problem(message, link.settings.where, "Convert it in a query, or leave it out of 'columns'.")


def _unparsed(link: Link, found: list[str]) -> Problem:
    message = f"link '{link.name}' has a line that cannot be read, in {found[0]}"
    return Problem(message, link.settings.where, "Repair the file: a link has no quarantine.")


def key_pair(scope: Scope, column: str, link: Relation, spec: Settings, key: str) -> tuple[str, str]:
    """Our key and the link's, of one type. Text that is not of the other's type matches nothing."""
    name = link.resolve(spec[key], spec.at(key), f"link '{spec['reference']}'")
    (ours, our_type), theirs, their_type = scope.operand(column), identifier(name), link.type_of(name)
    field = scope.model_field(column)
    if our_type == STRING and (
        their_type != STRING or (field and field.type.kind != "string" and not scope.contract.as_text)
    ):
        our_type = their_type if their_type != STRING or not field else field.type
        ours = scope.cast(column, our_type, spec.at(key)).value
    if our_type == their_type or (our_type.is_temporal and their_type.is_temporal):
        return ours, theirs
    exact = all(kind.is_numeric and not kind.is_float for kind in (our_type, their_type))
    try:
        return ours, theirs if exact else cast(theirs, their_type, our_type, utc=scope.run.utc).value
    except NoCast:
        message = f"'{column}' is {our_type} and the link's '{name}' is {their_type}"
        raise SpecError(message, spec.at(key), "Cast one of them.") from None


def broadcast_hint(scope: Scope, spec: Settings) -> str:
    link = next(link for link in scope.contract.links if link.name.lower() == spec["reference"].lower())
    return "/*+ BROADCAST */ " if link.settings.get("broadcast") else ""
