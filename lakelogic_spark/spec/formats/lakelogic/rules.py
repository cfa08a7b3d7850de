"""Read a contract's rules, with every shorthand and field constraint spelt out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from lakelogic_spark.errors import FilePosition, Problem
from lakelogic_spark.spec.contract import BOUNDS, Rule
from lakelogic_spark.spec.formats.schema import Notice
from lakelogic_spark.spec.settings import Settings, SettingsList
from lakelogic_spark.sql.scanning import code

_ROW_KINDS = {
    "sql": "correctness",
    "not_null": "completeness",
    "accepted_values": "validity",
    "range": "validity",
    "regex_match": "validity",
    "referential_integrity": "consistency",
    "lifecycle_window": "consistency",
}


_DATASET_KINDS = {
    "sql": "correctness",
    "unique": "uniqueness",
    "null_ratio": "completeness",
    "row_count_between": "completeness",
}


def build_row_rules(fields: SettingsList, quality: Settings, problems: list[Problem]) -> tuple[Rule, ...]:
    """The model's rules in its order, then `row_rules`."""
    listed = [rule for item in quality.entries("row_rules") for rule in _rules(item, _ROW_KINDS, problems)]
    twins = {(rule.kind, rule.columns[0].lower()) for rule in listed if rule.columns}
    for rule in (
        rule for rule in listed if rule.kind == "sql" and rule.severity == "error" and not rule.allow_null
    ):
        words = [token.name for token in code(rule.settings["sql"])]
        if words[1:] == ["is", "not", "null"]:
            twins.add(("not_null", words[0]))
    rules: list[Rule] = []
    for field in fields:
        constraints = _constraints(field, quality.get("enforce_required", True))
        rules += [rule for rule in constraints if (rule.kind, field["name"].lower()) not in twins]
        for item in field.entries("rules"):
            rules += [
                replace(r, columns=r.columns or (field["name"],)) for r in _rules(item, _ROW_KINDS, problems)
            ]
    return with_distinct_names([*rules, *listed], problems)


def build_dataset_rules(
    quality: Settings, key: Sequence[str], key_at: FilePosition, problems: list[Problem]
) -> tuple[Rule, ...]:
    """`dataset_rules`, and the `unique` rule that a primary `key` implies."""
    rules = [
        rule for item in quality.entries("dataset_rules") for rule in _rules(item, _DATASET_KINDS, problems)
    ]
    unique = [{column.lower() for column in rule.columns} for rule in rules if rule.kind == "unique"]
    if key and {column.lower() for column in key} not in unique:
        name = f"{'_'.join(key)}_unique"
        rules.append(
            Rule(name, name, "unique", Settings(key_at), tuple(key), "uniqueness", key_at, from_model=True)
        )
    return with_distinct_names(rules, problems)


def _constraints(field: Settings, enforce_required: bool) -> Iterator[Rule]:
    def rule(kind: str, suffix: str, key: str) -> Rule:
        settings = Settings(field.where)
        for name in field:
            settings.take("values" if name == "accepted_values" else name, field, name)
        name, category = f"{field['name']}_{suffix}", _ROW_KINDS.get(kind, "validity")
        implied = Rule(name, name, kind, settings, (field["name"],), category, field.key_at(key))
        return replace(implied, allow_null=kind != "not_null", from_model=True)

    if field.get("required") and enforce_required:
        yield rule("not_null", "required", "required")
    if field.get("accepted_values"):
        yield rule("accepted_values", "accepted_values", "accepted_values")
    if bounds := [key for key in ("min", "max") if field.get(key) is not None]:
        yield rule("range", "range", bounds[0])
    if "max_length" in field:
        yield rule("max_length", "max_length", "max_length")


def _rules(item: Settings, categories: dict[str, str], problems: list[Problem]) -> Iterator[Rule]:
    kinds = [key for key in item if key in categories]
    if len(kinds) != 1:
        hint = "Start each with its own '- '." if kinds else f"Choose from: {', '.join(categories)}."
        message = f"a rule takes one check, and has {' and '.join(kinds) or 'none'}"
        problems.append(Problem(message, item.where, hint))
        return
    kind, where = kinds[0], item.key_at(kinds[0])
    settings = Settings(item.at(kind))
    for source in (item, item.section(kind)):
        for key in source:
            settings.take(key, source)
    if isinstance(item[kind], SettingsList):
        settings.take("fields", item, kind)
    columns = [settings[key] for key in ("field", "event_key") if key in settings] + settings.get(
        "fields", []
    )
    if fault := _fault(kind, settings, columns):
        problems.append(Problem(fault[0], where, fault[1]))
        return
    groups = [[column] for column in columns] if kind == "not_null" else [columns]
    for group in groups:
        check = settings["name"] if kind == "sql" else "_".join([*group, kind])
        name = settings.get("name", check)
        yield Rule(
            f"{name}_{group[0]}" if len(groups) > 1 and "name" in settings else name,
            check,
            kind,
            settings,
            tuple(group),
            settings.get("category", categories[kind]),
            where,
            settings.get("severity", "error"),
            settings.get("phase"),
            settings.get("allow_null", kind == "referential_integrity"),
        )


def _fault(kind: str, settings: Settings, columns: list[str]) -> tuple[str, str] | None:
    if kind == "sql" and "name" not in settings:
        return "a SQL rule needs a 'name'", "Reports and the quarantine show it."
    if kind in ("not_null", "unique") and not columns:
        return f"{kind} names no column", "Add 'field' or 'fields'."
    if kind in ("range", "row_count_between") and settings.get("min") is None and settings.get("max") is None:
        return f"{kind} has no bound", "Add 'min', 'max' or both."
    if kind != "sql" and (bound := next((key for key in BOUNDS if key in settings), None)):
        return f"'{bound}' does not apply to {kind}", "It bounds the result of a 'sql' rule."
    return None


def with_distinct_names(rules: list[Rule], problems: list[Problem]) -> tuple[Rule, ...]:
    named: dict[str, Rule] = {}
    for rule in rules:
        name, copy = rule.name, 1
        while name in named:
            copy += 1
            name = f"{rule.name}_{copy}"
        if copy > 1 and "name" in rule.settings and not rule.from_model:
            message = f"two rules are named '{rule.name}'"
            problems.append(Notice(message, rule.where, f"This one is reported as '{name}'."))
        named[name] = replace(rule, name=name)
    return tuple(named.values())
