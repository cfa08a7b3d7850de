"""What `materialization.compaction` asks for after a run. The batch is in, so a failure is a warning."""

from functools import partial

from lakelogic_spark.delta import upkeep
from lakelogic_spark.delta.table import Table
from lakelogic_spark.engine.events import stage
from lakelogic_spark.engine.tables import ContractTables
from lakelogic_spark.errors import LakelogicError, Problem, brief, warning
from lakelogic_spark.spark.errors import SPARK_ERRORS, summary
from lakelogic_spark.spec.contract import Contract

_HINT = "The batch is published, and the next run tries again."
_SHORT = " For a shorter retention, first lower delta.deletedFileRetentionDuration on the table."


def keep_up(contract: Contract, tables: ContractTables) -> list[Problem]:
    spec, problems = contract.target.compaction, []
    chores = {"compact": upkeep.compact} if spec.auto else {}
    chores |= {"vacuum": partial(upkeep.vacuum, retention_hours=spec.retention_hours)} if spec.vacuum else {}
    if not chores:
        return []
    log = Table.at(tables.target.spark, contract.run_log) if contract.run_log else None
    target = tables.target if contract.target.format == "delta" else None
    with stage("compacting"):
        for table in filter(None, (target, tables.quarantine, tables.state, tables.memory, log)):
            for name, chore in chores.items():
                try:
                    if table.exists():
                        chore(table)
                except (LakelogicError, *SPARK_ERRORS) as error:
                    reason = brief(error) if isinstance(error, LakelogicError) else summary(error)
                    hint = _HINT + _SHORT * ("retention" in reason.lower())
                    problems.append(warning(f"could not {name} {table}: {reason}", spec.where, hint))
    return problems
