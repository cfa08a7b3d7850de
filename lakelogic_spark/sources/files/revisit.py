"""Look at files again, with no request for those that a listing shows to be as they were.

Spark gives a file's size and time only by asking the storage about it. But it applies filters on both
to the listing.
"""

import datetime
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from lakelogic_spark.sources.base import MissingInput
from lakelogic_spark.sources.files.listing import MODIFIED, SIZE, STATUS, Listing
from lakelogic_spark.sources.files.sampling import path_of
from lakelogic_spark.spark.files import File
from lakelogic_spark.sql.quoting import literals


def files_given(listing: Listing, known: Sequence[File]) -> list[File]:
    """`listing.files()`, of which these may be unchanged."""
    if not known:
        return listing.files()
    quiet = set(listing.paths) - _written_since(listing, max(file.modified for file in known))
    if not (likely := [file for file in known if file.path in quiet]):
        return listing.files()
    unit = 1 if any(file.modified % 1000 for file in likely) else 1000
    listed = f"concat_ws(' ', {SIZE}, {MODIFIED} div {unit}, {path_of(listing.paths)})"
    same = literals(f"{file.size} {file.modified // unit} {file.path}" for file in likely)
    others = listing.frame.where(f"{listed} NOT IN ({same})").selectExpr(*STATUS).collect()
    return listing.chosen({file.path: file for file in [*likely, *(File(*row) for row in others)]}.values())


def _written_since(listing: Listing, millis: int) -> set[str]:
    """No filter sees a file of no bytes, so this is how one that was emptied is found."""
    moment = datetime.datetime.fromtimestamp(min(millis / 1000, time.time()) - 0.01, datetime.timezone.utc)
    recent = {"modifiedAfter": f"{moment:%Y-%m-%dT%H:%M:%S.%f}", "timeZone": "UTC"}
    options = replace(listing.options, engine_options={**listing.options.engine_options, **recent})
    with suppress(MissingInput):
        return set(replace(listing, options=options).all_paths)
    return set()
