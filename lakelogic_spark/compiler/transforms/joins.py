"""Transforms that fetch columns from a link, without multiplying rows by accident."""

from lakelogic_spark.compiler.constants import Constant, unify
from lakelogic_spark.compiler.links import broadcast_hint, key_pair
from lakelogic_spark.compiler.plan import LinkCheck
from lakelogic_spark.compiler.scope import Scope
from lakelogic_spark.compiler.transforms.registry import Effect, computes, named_by, transform
from lakelogic_spark.errors import FilePosition, Problem, SpecError, suggest
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.text import sortable
from lakelogic_spark.sql.types import Columns, find

_KEY = hidden.PREFIX + "key"


@transform("lookup", "post", computes("field", "on", mixes_values=False, additive=True))
def lookup(spec: Settings, scope: Scope) -> None:
    default = Constant.at(spec, "default_value") if "default_value" in spec else None
    _fetch(spec, scope, {spec["field"]: (spec["value"], spec.at("value"), default)})


def _join_effect(spec: Settings) -> Effect:
    kind = spec.get("type", "left")
    unmatched = kind in ("right", "full")
    return Effect(
        named_by(spec, "on"),
        frozenset((spec.get("prefix", "") + name).lower() for name in spec["fields"]),
        opaque=unmatched,
        mixes_values=False,
        adds_rows=unmatched or spec.get("many", False),
        removes_rows=kind in ("inner", "right"),
        needs_batch=unmatched,
    )


@transform("join", "post", _join_effect)
def join(spec: Settings, scope: Scope) -> None:
    fields, defaults = spec["fields"], spec.section("defaults")
    for name in defaults:
        if not find(name, fields):
            message = f"'{name}' has a default but is not in 'fields'"
            raise SpecError(message, defaults.key_at(name), suggest(name, fields))
    wanted = {}
    for position, name in enumerate(fields):
        given = find(name, defaults)
        default = Constant.at(defaults, given) if given else None
        wanted[spec.get("prefix", "") + name] = (name, fields.at(position), default)
    _fetch(spec, scope, wanted)


def _fetch(
    spec: Settings, scope: Scope, wanted: dict[str, tuple[str, FilePosition, Constant | None]]
) -> None:
    """`wanted` maps each output to the link's column, where the YAML names it, and its default."""
    flow, link, owner = scope.flow, scope.link(spec), f"link '{spec['reference']}'"
    kind, many = spec.get("type", "left"), spec.get("many", False)
    rows = flow.count_and_split() if scope.changes_row_count else scope.rows
    on = scope.name(spec, "on")
    ours, theirs = key_pair(scope, on, link, spec, "key")
    sources = [link.resolve(name, where, owner) for name, where, _ in wanted.values()]
    slots = [f"{hidden.PREFIX}value_{position}" for position in range(len(sources))]
    listed = ", ".join(f"{identifier(name)} AS {slot}" for name, slot in zip(sources, slots, strict=True))
    matches = f"SELECT {theirs} AS {_KEY}, {listed} FROM {link.sql}"
    if not many:
        keyless = f" UNION ALL SELECT * FROM ({matches}) WHERE {_KEY} IS NULL"
        types = {slot: link.type_of(name) for name, slot in zip(sources, slots, strict=True)}
        matches = _distinct(matches, types)
        repeated = f"FROM ({matches}) GROUP BY {_KEY} HAVING count(*) > 1 ORDER BY {_KEY}"
        conflicts = flow.view(f"SELECT CAST({_KEY} AS STRING) AS key {repeated}", role="conflicts", like=link)
        masked = bool((field := scope.model_field(on)) and field.masking)
        flow.plan.link_checks.append(LinkCheck(conflicts.view, lambda keys: _conflict(spec, keys, masked)))
        matches += keyless if kind in ("right", "full") else ""
    changes = {}
    for (output, (_, _, default)), name, slot in zip(wanted.items(), sources, slots, strict=True):
        choices = unify([(slot, link.type_of(name))], [default], utc=scope.run.utc) if default else ()
        changes[output] = f"coalesce({', '.join(choices)})" if choices else slot
    right = f"(SELECT {broadcast_hint(scope, spec)}* FROM ({matches}) AS matches)"
    flow.query(rows.expressions(changes), f"FROM {rows.sql} {kind.upper()} JOIN {right} ON {ours} = {_KEY}")
    if scope.changes_row_count:
        flow.mark_nondeterministic(f"{flow.label} may shuffle the rows")
        flow.count_after("join")


def _distinct(matches: str, types: Columns) -> str:
    """The link's rows that have a key, without repeats."""
    groups = {slot: sortable(slot, kind) for slot, kind in types.items()}
    values = ", ".join(
        slot if group == slot else f"first({slot}) AS {slot}" for slot, group in groups.items()
    )
    grouping = ", ".join([_KEY, *groups.values()])
    return f"SELECT {_KEY}, {values} FROM ({matches}) WHERE {_KEY} IS NOT NULL GROUP BY {grouping}"


def _conflict(spec: Settings, keys: list[str], masked: bool) -> Problem:
    listed = ", ".join(f"'{key}'" for key in keys[:10]) + (" and more" if keys[10:] else "")
    named = "some keys" if masked else f"{spec['key']} = {listed}"
    hint = "Leave one row per key with the link's 'filter' or 'query', or use a join with 'many: true'."
    message = f"link '{spec['reference']}' has rows that disagree for {named}"
    return Problem(message, spec.at("reference"), hint)
