"""A contract as a plan: read, pre steps, types, pre rules, split, post steps, post rules."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from lakelogic_spark.compiler import output
from lakelogic_spark.compiler.casts.convert import Cast
from lakelogic_spark.compiler.checks.dataset_rules import measure
from lakelogic_spark.compiler.checks.drift import require_masked_columns
from lakelogic_spark.compiler.checks.groups import Check, CheckGroup, Conversion
from lakelogic_spark.compiler.checks.measures import plan_measures
from lakelogic_spark.compiler.checks.row_rules import names_in, row_check
from lakelogic_spark.compiler.effects import Effects, effect_of, fingerprint
from lakelogic_spark.compiler.flow import Flow
from lakelogic_spark.compiler.links import define_links
from lakelogic_spark.compiler.nested import nested_path, with_type_at
from lakelogic_spark.compiler.plan import Compiled, DatasetQuery, RunConstants
from lakelogic_spark.compiler.quarantine import QuarantineOwner, quarantine_view
from lakelogic_spark.compiler.relation import Catalog, Relation
from lakelogic_spark.compiler.scope import Scope
from lakelogic_spark.compiler.transforms.backfill import keep_days
from lakelogic_spark.compiler.transforms.erasure import Erasures
from lakelogic_spark.compiler.transforms.registry import TRANSFORMS
from lakelogic_spark.compiler.writes import keys
from lakelogic_spark.compiler.writes.absent import flag_absent
from lakelogic_spark.compiler.writes.messages import require_operation
from lakelogic_spark.errors import DataError, FilePosition, Problem, SpecError, nearest, warning
from lakelogic_spark.spec.contract import Contract, Field, Rule, Step
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.spec.topic import KEY, OPERATION
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.analysis import columns_named
from lakelogic_spark.sql.determinism import sees_other_rows
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.types import STRING, Columns, find


def compile_contract(
    contract: Contract, catalog: Catalog, source: Relation, links: Mapping[str, Relation], run: RunConstants
) -> Compiled:
    """Define every view in `catalog`. A `SpecError` lists all the mistakes that could be told apart."""
    return Planner(contract, Flow(catalog, source, utc=run.utc), run).build(links)


def step_scope(scope: Scope, step: Step) -> Scope:
    effect = effect_of(step)
    return replace(scope, label=step.label, changes_row_count=effect.adds_rows or effect.removes_rows)


class Planner:
    """Compiles a contract's steps, rules and output into a flow, in the order that rows meet them."""

    def __init__(self, contract: Contract, flow: Flow, run: RunConstants) -> None:
        self.contract, self.flow, self.run = contract, flow, run
        self.effects = Effects(contract)
        self.pre, self.post = (
            [step for step in contract.steps if step.phase == phase] for phase in ("pre", "post")
        )
        self.generated = output.generated_columns(contract)
        self.fields = [field for field in contract.fields if field.name.lower() not in self.generated]
        self.rules = [rule for rule in contract.row_rules if not self.is_skipped(rule)]
        self.created: set[str] = set()
        self.filled: list[str] = []
        self.drifted: dict[str, Field] = {}
        self.source_columns = flow.rows.columns
        self.problems: list[Problem] = []
        self.dataset_queries: list[DatasetQuery] = []
        self.erasures, self.steps_done = Erasures(contract, run.erased), 0
        flow.keeps_rejected = lambda: self.erasures.keeps_rejected(self.row_scope(), self.steps_done)

    def build(self, links: Mapping[str, Relation]) -> Compiled:
        flow, contract = self.flow, self.contract
        flow.aliases = contract.aliases
        self.guard_masks()
        odd, flow.rows = flow.rows.odd, flow.cast_void_to_string(flow.rows)
        self.remove_erased(0, is_start=True)
        flow.reject_unparsed()
        output.preserve_upstream(self.scope())
        if hidden.ODD in flow.rows.hidden:
            renamed = contract.lineage.preserved
            flow.reject_odd({renamed.get(find(name, renamed) or "", name): name for name in odd})
        self.supply_operation()
        define_links(flow, contract.links, links)
        self.require_keys()

        for step in self.pre:
            self.apply(step)
        created = self.created = self.created_by_post_steps()
        days, key = contract.selection.backfill, contract.target.key if contract.target.is_keyed else ()
        if days and all(map(self.is_known_early, (days.column, *key))):
            keep_days(self.scope(), days, "pre")
        self.check_phase("pre", created)
        flow.drop_rejected()
        self.measure("pre")

        for step in self.post:
            self.apply(step)
        if days and not flow.plan.days:
            keep_days(self.scope(), days, "post")
        self.check_phase("post", created)
        if contract.target.is_keyed:
            with self.collecting():
                flag_absent(self.scope(), self.effects, self.filled)
                keys.one_row_per_key(self.scope(), already_unique=self.is_deduplicated_by_key())
        flow.count_and_split()
        if contract.target.is_keyed:
            flow.rows = flow.require_staging(flow.rows)
        self.measure("post")
        if self.run.is_load or not flow.catalog.online:
            plan_measures(self.scope(), self.effects)

        with self.collecting():
            output.project_output(self.scope(), self.effects)
        if self.problems:
            raise SpecError(dict.fromkeys(self.problems))
        good, bad = flow.rows, quarantine_view(flow, self.quarantine_owner(), self.run)
        return Compiled(flow.plan, good, bad, self.run, tuple(self.dataset_queries))

    def supply_operation(self) -> None:
        """Rows that stand in for a topic's, such as a test's, need not have our column for the operation."""
        rows, deletes = self.flow.rows, self.contract.target.deletes
        if deletes and deletes.op_field == OPERATION and not (rows.open or find(OPERATION, rows.columns)):
            self.flow.assign({OPERATION: "'u'"})

    def is_known_early(self, column: str) -> bool:
        """Whether rows can be dropped by this column before the post steps, with the same result."""
        sees_others = any(
            effect.needs_batch or any(map(sees_other_rows, effect.expressions))
            for effect in self.effects.of(self.post)
        )
        is_there = bool(find(column, self.flow.rows.columns))
        return is_there and not sees_others and self.effects.untouched([column], self.post)

    def is_skipped(self, rule: Rule) -> bool:
        """Rules run before we add our columns, so one about those cannot be evaluated."""
        named = names_in(rule)
        # Beside a link, such a name may be the link's column; if it is not, Spark says so.
        uses_link = rule.kind == "sql" and any(link.name.lower() in named for link in self.contract.links)
        ours = [] if uses_link else sorted(named & self.generated)
        if ours and not rule.from_model:
            message = f"{rule.label} is skipped, as '{ours[0]}' is added after the rules have run"
            self.flow.warn(message, rule.where, "Check it in a later contract.")
        return bool(ours)

    def scope(self, flow: Flow | None = None, later: Sequence[Step] = ()) -> Scope:
        final_name = partial(self.effects.final_name, later=later)
        return Scope(flow or self.flow, self.contract, self.run, final_name=final_name)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Offline, note a mistake and go on, with the columns unknown from there. Spark cannot go on."""
        try:
            yield
        except SpecError as error:
            if self.flow.catalog.online:
                raise
            self.problems += error.problems
            self.flow.rows = replace(self.flow.rows, open=True)

    def apply(self, step: Step, flow: Flow | None = None) -> None:
        later = self.effects.after(step)
        scope = step_scope(self.scope(flow, later), step)
        if flow is None:
            scope.defer = lambda columns, name: self.defer(step, columns, name)
            scope.is_cast_later = lambda column: self.is_cast_after(step, column)
        scope.flow.at(step.phase, step.label, step.where)
        before = scope.rows.columns
        with self.collecting():
            TRANSFORMS[step.kind].compile(step.settings, scope)
            require_operation(scope, before)
        scope.flow.applied += (step.number,)
        if flow is None:
            if step in self.contract.python_steps[-1:]:
                self.require_masked(replace(self.contract, steps=later), replace(self.run, lacking={}))
            self.remove_erased(len(self.contract.steps) - len(later))

    def remove_erased(self, steps_done: int, *, is_start: bool = False) -> None:
        self.steps_done = steps_done
        self.erasures.remove_rows(self.row_scope(), steps_done, is_start=is_start)

    def row_scope(self) -> Scope:
        return self.scope(later=self.contract.steps[self.steps_done :])

    def has_rule_against_null(self, column: str) -> bool:
        strict = (r for r in self.rules if (r.kind, r.severity, r.allow_null) == ("not_null", "error", False))
        return any(find(column, rule.columns) for rule in strict)

    def add_rule(
        self,
        name: str,
        kind: str,
        columns: Sequence[str],
        where: FilePosition | None,
        phase: str | None = None,
    ) -> None:
        where = where or self.contract.where
        rule = Rule(name, name, kind, Settings(where), tuple(columns), "completeness", where)
        self.rules.append(replace(rule, phase=phase, from_model=phase is None))

    def defer(self, step: Step, columns: list[str], name: str) -> bool:
        """Let the phase's rules reject NULL keys, with the row's other failures, if the keys get there."""
        later = [other for other in self.effects.after(step) if other.phase == step.phase]
        if not self.effects.untouched(columns, later):
            return False
        if step.phase == "post" or not all(map(self.has_rule_against_null, columns)):
            self.add_rule(name, "not_null", columns, step.where, step.phase)
        return True

    def is_cast_after(self, step: Step, column: str) -> bool:
        later = [other for other in self.effects.after(step) if other.phase == step.phase]
        return not self.contract.as_text and self.effects.untouched([column], later)

    def require_keys(self) -> None:
        target = self.contract.target
        timestamp = [target.scd2.timestamp] if target.scd2 and target.scd2.timestamp else []
        for name in [*target.key, *timestamp] if target.is_keyed else []:
            if not self.has_rule_against_null(name):
                self.add_rule(f"{name}_required_for_{target.strategy}", "not_null", [name], target.key_at)
        if target.deletes:
            self.add_rule(
                f"{target.deletes.op_field}_operation",
                "known_operation",
                [target.deletes.op_field],
                target.where,
            )
        for name in target.partition_by:
            self.add_rule(f"{name}_partition_value", "not_empty", [name], target.where)

    def is_deduplicated_by_key(self) -> bool:
        def stays_distinct(name: str) -> bool:
            # Rounding to the model's type could make two keys one.
            field = self.contract.field(name)
            return not field or field.type.is_integer or field.type == STRING

        return any(
            all(find(name, self.contract.target.key) and stays_distinct(name) for name in key)
            for key in self.effects.unique_keys()
        )

    def created_by_post_steps(self) -> set[str]:
        """What a query creates is learnt by analysing the post steps once beside the chain."""
        created = {name for effect in self.effects.of(self.post) for name in effect.writes}
        rows, effects = self.flow.rows, self.effects.of(self.post)
        if any(effect.query or effect.is_code for effect in effects):
            wanted = {name for rule in self.rules for name in names_in(rule)} | {
                field.name.lower() for field in self.fields
            }
            if any(
                effect.is_code for effect in effects
            ):  # It is called once, so it may create what is missing.
                named = {name.lower() for rule in self.rules for name in rule.columns}
                in_sql = (columns_named(rule.settings["sql"]) for rule in self.rules if rule.kind == "sql")
                wanted = named.union((field.name.lower() for field in self.fields), *in_sql)
                missing = {
                    n for n in wanted if not find(n, rows.columns) and not nested_path(n, rows.columns)
                }
                return created | (set() if rows.open else missing)
            probe = self.flow.probe()
            probe.add_checks(
                "pre",
                self.conversions(self.scope(probe), [f for f in self.fields if find(f.name, rows.columns)]),
            )
            for step in self.post:
                self.apply(step, probe)
            after = wanted if probe.rows.open else {name.lower() for name in probe.rows.columns}
            created |= after - {name.lower() for name in rows.columns} if not rows.open else set()
        return created

    def conversions(self, scope: Scope, fields: Sequence[Field]) -> list[Conversion]:
        rows, found = scope.rows, []
        for field in fields if self.contract.as_text else _with_nested_types(fields, rows.columns):
            if nested_path(field.name, rows.columns):
                continue
            kind = STRING if self.contract.as_text else field.type
            name = find(field.name, rows.columns) or field.name
            if name not in rows.columns and not rows.open:
                self.filled.append(name)
                found.append(Conversion(name, Cast(f"CAST(NULL AS {kind.sql})"), kind))
            elif (cast := scope.cast(name, kind, field.where)).value != identifier(
                name
            ) or name not in rows.columns:
                found.append(Conversion(name, cast, kind, field.where, source=rows.columns.get(name)))
        if self.contract.as_text:
            typed = (name for name, kind in rows.columns.items() if kind != STRING)
            others = (n for n in typed if not self.contract.field(n) and not n.startswith("_lakelogic_"))
            found += [Conversion(name, scope.cast(name, STRING, None), STRING) for name in others]
        return found

    def check_phase(self, phase: str, created: set[str]) -> None:
        """Cast to the model and evaluate the phase's rules, as one check group."""
        flow, scope = self.flow, self.scope()
        flow.at(phase, "the rules", self.contract.model_at)
        reshaped = any(effect.opaque for effect in self.effects.of(self.post))
        columns = {name.lower() for name in flow.rows.columns}
        # A nested field is there, and is created, with the column that holds it.
        holders = {name.lower(): name.lower().partition(".")[0] for name in self.dotted_names()}
        created = created | {name for name, holder in holders.items() if holder in created}
        columns |= {name for name in holders if nested_path(name, flow.rows.columns)}
        if phase == "pre":
            fields = [f for f in self.fields if f.name.lower() not in created - columns]
        else:
            fields = [f for f in self.fields if reshaped or f.name.lower() not in columns - created]

        def belongs(rule: Rule) -> bool:
            own = rule.phase or ("post" if names_in(rule) & created else "pre")
            # The model describes the output, so it is checked again after steps that may change anything.
            changed = reshaped or any(name not in columns for name in names_in(rule))
            return own == phase or (phase == "post" and rule.from_model and changed)

        rules = list(filter(belongs, self.rules))
        if any(rule.kind == "sql" and sees_other_rows(rule.settings["sql"]) for rule in rules):
            flow.drop_rejected()
        self.report_missing([field for field in fields if field.name.lower() not in columns])
        with self.collecting():
            conversions = self.conversions(scope, fields)
            unknown = self.unknown_fields() if phase == "pre" else ()
            flow.add_checks(phase, conversions, self.checks(rules), first=unknown)

    def dotted_names(self) -> list[str]:
        named = [
            *(field.name for field in self.fields),
            *(name for rule in self.rules for name in rule.columns),
        ]
        return [name for name in named if "." in name]

    def require_masked(self, contract: Contract, run: RunConstants) -> None:
        """`contract` has the steps that are still to come."""
        if self.flow.catalog.online and not run.are_fixtures:
            self.drifted = require_masked_columns(contract, Effects(contract), self.flow.rows.columns, run)

    def guard_masks(self) -> None:
        if not self.contract.python_steps:  # Else the columns are known only after the last of those.
            self.require_masked(self.contract, self.run)
        if self.contract.masked and find(KEY, self.flow.rows.columns) and not self.contract.field(KEY):
            message = f"the contract uses {KEY}, which may hold a value that it masks"
            raise SpecError(message, self.contract.model_at, f"List {KEY} in the model, masked or not.")
        hashed = next((field for field in self.fields if field.masking == "hash"), None)
        if hashed and self.flow.catalog.online and self.run.salt == RunConstants().salt:
            message = f"'{hashed.name}' is hashed with no salt, so whoever guesses a value can confirm it"
            self.flow.warn(message, hashed.where, "Set LAKELOGIC_PII_SALT, or metadata.salt_secret.")

    def checks(self, rules: Sequence[Rule]) -> Callable[[Relation], list[Check]]:
        def build(rows: Relation) -> list[Check]:
            found, problems = [], []
            for number, rule in enumerate(rules):
                if rule.kind == "known_operation" and not find(rule.columns[0], rows.columns):
                    continue
                if rule.kind == "not_empty" and (
                    rows.type_of(rule.columns[0]) != STRING or rule.columns[0].lower() in self.generated
                ):
                    continue
                try:
                    found.append(row_check(rule, self.scope(), number))
                except SpecError as error:
                    problems += error.problems
            if problems:
                raise SpecError(problems)
            return found

        return build

    def report_missing(self, fields: Sequence[Field]) -> None:
        rows, found = self.flow.rows, []
        for field in () if rows.open else fields:
            near = nearest(field.name, output.unknown_columns(self.contract, rows.columns))
            rename = f"The nearest column is '{near}'; add a rename step."
            hint = rename if near else "Supply it, or remove it from the model."
            found.append((field, hint))
        if found and self.contract.target.evolution == "strict" and self.flow.catalog.online:
            raise DataError(
                Problem(f"field '{f.name}' is missing, and schema_policy.evolution is strict", f.where, hint)
                for f, hint in found
            )
        self.flow.plan.drift += [f"'{field.name}' is missing" for field, _ in found]
        self.flow.plan.warnings += [
            warning(f"nothing supplies field '{f.name}', so it is NULL", f.where, hint) for f, hint in found
        ]

    def unknown_fields(self) -> list[Check]:
        columns = {
            self.effects.final_name(name, self.post): kind for name, kind in self.flow.rows.columns.items()
        }
        later, unlisted = self.effects.of(self.post), output.unknown_columns(self.contract, columns)
        unknown = [name for name in unlisted if all(effect.keeps(name.lower()) for effect in later)]
        if self.contract.unknown_fields != "allow" and not any(effect.uses_unlisted for effect in later):
            unused = (
                name
                for name in unknown
                if not any(name.lower() in e.reads for e in self.effects.by_number.values())
            )
            self.flow.plan.drift += [f"'{name}' is not in the model" for name in unused]
        if self.contract.unknown_fields != "quarantine" or not unknown:
            return []
        message = f"Unknown fields present: {', '.join(unknown)}"
        if self.contract.target.scd2 or any(effect.uses_unlisted for effect in self.effects.of(self.post)):
            hint = "'unknown_fields: quarantine' does not apply with scd2, or where a post step may use them."
            self.flow.warn(message, self.contract.policy_at, hint)
            return []
        return [Check("unknown_fields", "FALSE", message)]

    def measure(self, phase: str) -> None:
        flow = self.flow
        for rule in self.contract.dataset_rules:
            if (rule.phase or "post") == phase and not self.is_skipped(rule):
                flow.count_and_split()
                flow.rows = flow.require_staging(flow.rows)
                here = CheckGroup(0, phase, phase, flow.rows.columns, applied=flow.applied)
                masked = [name.lower() for name in self.effects.masks(here)]
                with self.collecting():
                    self.dataset_queries.append(measure(rule, self.scope(), phase, masked))

    def quarantine_owner(self) -> QuarantineOwner:
        contract = self.contract
        masks = contract.quarantine.mask and bool(contract.masked)
        return QuarantineOwner(
            contract.name,
            contract.title,
            contract.lineage.domain,
            contract.lineage.system,
            contract.quarantine.reasons,
            masks,
            lambda group: {**self.drifted, **self.effects.masks(group)} if masks else {},
            {step.number: fingerprint(step) for step in contract.steps},
            self.source_columns,
            tuple(sorted(self.created)),
        )


def _with_nested_types(fields: Sequence[Field], columns: Columns) -> list[Field]:
    """The fields, with each nested one's type put into the type of the column that holds it."""
    whole = {field.name.lower(): field for field in fields}
    for field in fields:
        if path := nested_path(field.name, columns):
            plain = replace(field, name=path.column, type=columns[path.column], masking=None)
            holder = whole.get(path.column.lower(), plain)
            whole[path.column.lower()] = replace(
                holder, type=with_type_at(holder.type, path.keys, field.type)
            )
    return list(whole.values())
