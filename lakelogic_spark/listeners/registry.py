"""The listeners that every job has."""

from lakelogic_spark.engine.events import Listener
from lakelogic_spark.listeners.notifications import notify
from lakelogic_spark.listeners.openlineage import emit_lineage
from lakelogic_spark.listeners.progress import log_progress
from lakelogic_spark.listeners.run_log import write_run_log

# The run log comes last, so that it has the warnings of the others.
LISTENERS: list[Listener] = [log_progress, notify, emit_lineage, write_run_log]
