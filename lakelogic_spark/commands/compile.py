"""`compile`: print the SQL, without Spark."""

import argparse
import sys

from lakelogic_spark.commands import common
from lakelogic_spark.compiler.migration import compile_offline
from lakelogic_spark.compiler.offline import as_script, plan_offline
from lakelogic_spark.engine.definitions import load_contracts
from lakelogic_spark.reports.text import printable
from lakelogic_spark.spec.formats.files import kind_of
from lakelogic_spark.spec.formats.migration import load_migration

_APPROXIMATE = """\
-- Approximate: no data was read. Columns are taken to be the model's, and text; a run lists
-- them all, and leaves out the casts that their real types do not need.
"""


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_file(parser, "FILE", "--contract", "--migration")
    common.add_flags(parser, "--var --env --object")


def execute(arguments: argparse.Namespace) -> int:
    path, variables = common.the_file(arguments), dict(arguments.var)
    if kind_of(path) == "migration":
        migration = load_migration(path, variables=variables)
        warnings, script = migration.warnings, compile_offline(migration)
    else:
        contracts = load_contracts(path, variables, arguments.env, arguments.object)
        warnings = tuple(dict.fromkeys(problem for contract in contracts for problem in contract.warnings))
        titles = (
            f"-- ######## {printable(one.name)} ########\n\n" * (len(contracts) > 1) for one in contracts
        )
        scripts = (
            title + as_script(plan_offline(one).plan.views)
            for title, one in zip(titles, contracts, strict=True)
        )
        script = f"{_APPROXIMATE}\n" + "\n\n".join(scripts)
    for problem in warnings:
        print(problem, file=sys.stderr)
    print(script)
    return 0
