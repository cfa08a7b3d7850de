"""A path or a table name, which is read as a table or as files once it has been looked at."""

from dataclasses import replace

from lakelogic_spark.delta.cursor import Cursor
from lakelogic_spark.errors import SpecError
from lakelogic_spark.sources.base import Batch, MissingInput, NothingNew, Source, SpecSource
from lakelogic_spark.sources.files.listing import READ_HINT, Listing
from lakelogic_spark.sources.files.source import FileSource
from lakelogic_spark.sources.table import TableSource
from lakelogic_spark.spark.errors import wrap_spark_errors
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.read_options import check_options


class LocationSource(SpecSource):
    has_increments = True

    def read(self) -> Batch:
        return self._found().read()

    def select(self, contract: Contract, cursor: Cursor) -> Batch | NothingNew:
        try:
            return self._found(skips_unfinished=cursor.is_incremental).select(contract, cursor)
        except MissingInput as error:
            # A mistyped path must not pass for a quiet day, so only the contract's own word excuses it.
            if contract.selection.empty_behavior != "skip":
                raise
            return NothingNew(tuple(replace(problem, severity="warning") for problem in error.problems))

    def _found(self, *, skips_unfinished: bool = False) -> Source:
        listing = replace(Listing.of(self.spark, self.spec), skips_unfinished=skips_unfinished)
        with wrap_spark_errors(f"read {listing.location}", listing.location.where, READ_HINT):
            if problems := check_options(self.spec.options, listing.format, lambda key: self.spec.where):
                raise SpecError(problems)
        if listing.format in ("table", "delta"):
            return TableSource(listing, self.spec, self.expected)
        return FileSource(listing, self.spec, self.expected, self.usage)
