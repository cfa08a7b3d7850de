"""The listeners that every job has."""

from lakelogic_spark.engine.events import Listener
from lakelogic_spark.listeners.progress import log_progress
from lakelogic_spark.listeners.run_log import write_run_log

LISTENERS: list[Listener] = [log_progress, write_run_log]
