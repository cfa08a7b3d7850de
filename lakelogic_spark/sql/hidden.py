"""Columns that travel beside the user's data and never reach a target."""

PREFIX = "__lakelogic_"

FILE = PREFIX + "file"
"""The file that a row came from."""

RAW = PREFIX + "raw"
"""The text of a line that could not be parsed; NULL on every other row."""

CAUSE = PREFIX + "cause"
"""Why that line could not be parsed."""

MESSAGE_KEY = PREFIX + "message_key"
"""The key of a message that could not be parsed."""

ODD = PREFIX + "odd"
"""On a database's row with values that Spark cannot hold, a map from their columns to their text."""

MISREAD = PREFIX + "misread"
"""A key of `ODD`: the row that arrived does not have the hash that the database computed."""

REJECTED_BY = PREFIX + "gate"
"""The number of the check group that rejected a row; NULL while it is good."""

FAILED = PREFIX + "failed"
"""The checks that a rejected row failed: as bitmasks, and after the split as their numbers."""

VALUES = PREFIX + "values"
"""A rejected row's values as they stood at its check group, as an array of text."""

WARNED = PREFIX + "warned"
"""The numbers of the failed checks that keep the row, joined by commas."""

LACKS = PREFIX + "lacks"
"""For merge and scd2, the names of the columns that a row says nothing about."""

VALUES_FROM = PREFIX + "values_from"
"""On a soft delete that took the values of an earlier record of its batch, that record's sequence."""

DELETED = PREFIX + "deleted"
"""Whether a remembered record, or an entry of an scd2 timeline, is a delete."""

VERSION = PREFIX + "version"
"""The version of the target with which a record was remembered."""

REASON = PREFIX + "reason"
"""On a row to compare that could not be read or converted, why. Such a row matches nothing."""


def is_hidden(name: str) -> bool:
    return name.startswith(PREFIX)
