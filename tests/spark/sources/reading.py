"""Write files, read them back, and look at the result."""

from collections import Counter

from lakelogic_spark.sources.files.listing import Listing
from lakelogic_spark.sources.files.source import FileSource
from lakelogic_spark.sources.registry import open_source
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.types import parse_type


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


class Result:
    """`rows` counts the good rows as tuples; `bad` maps the raw text of the others to its cause."""

    def __init__(self, spark, path, *, expected=(), options=None, files=None, **settings):
        types = expected if isinstance(expected, dict) else dict.fromkeys(expected, "string")
        wanted = {name: parse_type(kind) for name, kind in types.items()}
        spec = SourceSpec(Location(str(path)), options=options or {}, **settings)
        self.source = (
            open_source(spark, spec, expected=wanted).read()
            if files is None
            else FileSource(Listing.of(spark, spec), spec, wanted).read(files)
        )
        self.detected = self.source.detected
        self.warnings = "\n".join(problem.brief() for problem in self.source.warnings)
        frame = self.source.frame
        self.types = {name: kind for name, kind in frame.dtypes if not hidden.is_hidden(name)}
        self.columns = list(self.types)
        self.by_file, self.bad, self.good = {}, {}, []
        for row in frame.collect():
            fields = row.asDict(recursive=True)
            if fields.get(hidden.CAUSE):
                self.bad[fields[hidden.RAW]] = fields[hidden.CAUSE]
                assert all(fields[name] is None for name in self.columns)
                continue
            assert fields.get(hidden.RAW) is None
            self.good.append({name: fields[name] for name in self.columns})
            name = (fields[hidden.FILE] or "").rpartition("/")[2]
            self.by_file.setdefault(name, []).append(tuple(self.good[-1].values()))

    @property
    def rows(self):
        return Counter(tuple(row.values()) for row in self.good)


def jobs_started(spark, work):
    tracker = spark.sparkContext.statusTracker()
    before = max(tracker.getJobIdsForGroup(), default=-1)
    work()
    spark.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
    return sum(job > before for job in tracker.getJobIdsForGroup())
