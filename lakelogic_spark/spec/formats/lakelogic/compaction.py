"""Read `materialization.compaction`.

Earlier releases took any value there, and no row depends on it, so a mistake is only a warning.
"""

from lakelogic_spark.errors import Problem, suggest, warning
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.spec.target import Compaction
from lakelogic_spark.spec.values import parse_bool

_SWITCHES = ("auto", "vacuum")
_HOURS = "vacuum_retention_hours"


def build_compaction(materialization: Settings, problems: list[Problem]) -> Compaction:
    settings = materialization.get("compaction")
    if not settings:
        return Compaction()
    where = materialization.key_at("compaction")
    if not isinstance(settings, Settings):
        problems.append(warning("'compaction' has no effect", where, "Write 'compaction: {auto: true}'."))
        return Compaction()
    known, is_on = (*_SWITCHES, _HOURS), dict[str, bool]()
    for key, value in settings.items():
        if key not in known and not key.startswith("x-"):
            problems.append(
                warning(f"compaction has no setting '{key}'", settings.key_at(key), suggest(key, known))
            )
        elif key in _SWITCHES and value is not None:
            if (switch := parse_bool(str(value), switches=True, digits=True)) is None:
                problems.append(
                    warning(f"'{key}' is taken as false", settings.at(key), "Write true or false.")
                )
            is_on[key] = bool(switch)
    hours = settings.get(_HOURS)
    if hours is not None and not (str(hours).isascii() and str(hours).isdecimal()):
        message = f"{_HOURS} is not a whole number, so nothing is vacuumed"
        problems.append(warning(message, settings.at(_HOURS), "Write it like 168."))
        return Compaction(is_on.get("auto"), where=where)
    # A misspelt retention must not leave the table's shorter one in force.
    is_doubtful = hours is None and any("retention" in key.lower() for key in settings if key not in known)
    if is_doubtful and is_on.get("vacuum"):
        problems.append(warning("nothing is vacuumed, as the retention is unclear", where, f"Set {_HOURS}."))
    vacuum = is_on.get("vacuum", False) and not is_doubtful
    return Compaction(is_on.get("auto"), vacuum, None if hours is None else int(hours), where)
