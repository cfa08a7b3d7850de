"""What `materialization.compaction` asks for after a run. The batch is in, so a failure is a warning."""

from contextlib import nullcontext
from functools import partial

from lakelogic_spark.delta import run_log, upkeep
from lakelogic_spark.delta.table import Table
from lakelogic_spark.engine.events import stage
from lakelogic_spark.engine.tables import ContractTables
from lakelogic_spark.errors import LakelogicError, Problem, warning
from lakelogic_spark.spark.errors import SPARK_ERRORS, summary
from lakelogic_spark.spec.contract import Contract

_HINT = "The batch is published, and the next run tries again."


def keep_up(contract: Contract, tables: ContractTables, version: int) -> list[Problem]:
    """`version` is the target's. Looking at the tables would take a good part of a stream's every batch."""
    spec, problems = contract.target.compaction, []
    is_due = version % 10 in (8, 9)
    if contract.selection.is_stream and not is_due:
        return []
    is_auto = contract.selection.is_stream if spec.auto is None else spec.auto
    chores = {"compact": upkeep.compact} if is_auto else {}
    chores |= {"vacuum": partial(upkeep.vacuum, retention_hours=spec.retention_hours)} if spec.vacuum else {}
    # Each run searches the quarantine for rows that it settles, and would open a file of every earlier run.
    own = {"compact": upkeep.compact} if spec.auto is None and is_due and version > 10 else {}
    if not chores and not own:
        return []
    log = Table.at(tables.target.spark, contract.run_log) if contract.run_log else None
    target = tables.target if contract.target.format == "delta" else None
    with stage("compacting"):
        for table in filter(None, (target, tables.quarantine, tables.state, tables.memory, log)):
            for name, chore in ((own if table is tables.quarantine else {}) | chores).items():
                failed = f"could not {name} {table}"
                try:
                    with run_log.WRITING if table is log else nullcontext():
                        if table.exists():
                            chore(table)
                except LakelogicError as error:
                    problems += [
                        warning(f"{failed}: {p.message}", spec.where, p.hint) for p in error.problems
                    ]
                except SPARK_ERRORS as error:
                    problems.append(warning(f"{failed}: {summary(error)}", spec.where, _HINT))
    return problems
