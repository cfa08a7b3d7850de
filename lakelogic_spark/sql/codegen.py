"""Ways to write SQL that steer the Java code which Spark generates from it. None changes a result."""

from collections.abc import Callable

from lakelogic_spark.sql.hidden import PREFIX

FUSED_COLUMNS = 95
"""Spark fuses a stage's projections into one loop for up to 100 columns. We add a few of our own."""


def let(value: str, body: Callable[[str], str]) -> str:
    """`body` of a value that is computed once.

    Spark interprets a lambda instead of generating code for it, so rarely needed logic in one does
    not make the generated methods too large for the JVM to compile.
    """
    return f"get(transform(array({value}), `a value` -> {body('`a value`')}), 0)"


def interpreted(sql: str) -> str:
    """A long expression that few rows reach, for which Spark is to generate no code."""
    return f"get(transform(array(0), {PREFIX}nothing -> {sql}), 0)"


def in_own_method(sql: str) -> str:
    """A deterministic expression that Spark will generate a Java method for.

    It does so for common subexpressions. All else in a stage shares one method, and the JVM does not
    compile a method of over 8,000 bytes.
    """
    return f"greatest({sql}, {sql})"
