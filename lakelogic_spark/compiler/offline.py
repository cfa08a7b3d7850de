"""Compile a contract with no Spark at hand, for `check` and `compile`."""

from collections.abc import Iterable, Iterator

from lakelogic_spark.compiler.contract import compile_contract, step_scope
from lakelogic_spark.compiler.effects import Effects
from lakelogic_spark.compiler.flow import Flow
from lakelogic_spark.compiler.plan import Compiled, RunConstants
from lakelogic_spark.compiler.relation import OfflineCatalog, Relation, View
from lakelogic_spark.compiler.scope import Scope
from lakelogic_spark.compiler.transforms.registry import TRANSFORMS
from lakelogic_spark.errors import Problem, SpecError, scrub
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql.types import STRING, Columns


def expected_columns(contract: Contract) -> Columns:
    return Effects(contract).source_columns()


def plan_offline(contract: Contract) -> Compiled:
    """The plan for a source of text columns, of which only those in the model are known."""
    source = Relation("source", dict.fromkeys(expected_columns(contract), STRING), open=True)
    links = {link.name: Relation(link.name, {}, open=True) for link in contract.links}
    return compile_contract(contract, OfflineCatalog(), source, links, RunConstants())


def as_script(views: Iterable[View]) -> str:
    """Views as SQL statements, under a heading per phase."""
    blocks, phase = [], ""
    for view in views:
        if view.phase != phase:
            phase = view.phase
            blocks.append(f"-- ==== {phase} ====")
        place = f", line {view.where.line}" if view.where else ""
        blocks.append(
            f"-- {' '.join(view.label.split())}{place}\nCREATE TEMP VIEW `{view.name}` AS\n{view.sql};"
        )
    return scrub("\n\n".join(blocks))


def step_problems(contract: Contract) -> Iterator[Problem]:
    """The mistakes in each step's own settings, found by compiling it alone over unknown columns."""
    for step in contract.steps:
        flow = Flow(OfflineCatalog(), Relation("source", {}, open=True))
        flow.names = {link.name: Relation(link.name, {}, open=True) for link in contract.links}
        try:
            TRANSFORMS[step.kind].compile(
                step.settings, step_scope(Scope(flow, contract, RunConstants()), step)
            )
        except SpecError as error:
            yield from error.problems
