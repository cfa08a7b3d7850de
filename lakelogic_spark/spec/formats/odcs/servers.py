"""A server as the source of its tables."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.sql.quoting import identifier

_FILES = ("local", "s3", "azure", "gcs", "custom")
_CATALOGS = {"databricks": ("catalog", "schema"), "hive": ("database",), "glue": ("database",)}
_DATABASES = {"postgres": "postgresql", "postgresql": "postgresql", "mysql": "mysql", "mariadb": "mariadb"}
_NAME = re.compile(r"\$?\{(?:object|table|model)\}")


@dataclass(frozen=True)
class ServerKinds:
    """The `types` of a file's servers, and the `schemas` that they keep its tables in, in lower case."""

    types: frozenset[str]
    schemas: frozenset[str]

    @staticmethod
    def of(servers: Sequence[Settings]) -> "ServerKinds":
        schemas = (
            server.get("schema") or server.get("dataset") or server.get("database") for server in servers
        )
        return ServerKinds(
            frozenset(server.get("type", "").lower() for server in servers),
            frozenset(str(name).lower() for name in schemas if name),
        )


def chosen_server(servers: Sequence[Settings], environment: str | None) -> Settings | None:
    """The one of that name, or else of that environment; or the only one."""
    for key in ("server", "environment") if environment else ():
        if named := [server for server in servers if server.get(key) == environment]:
            return named[0] if len(named) == 1 else None
    return servers[0] if len(servers) == 1 and not (environment and "environment" in servers[0]) else None


def source_at(server: Settings, table: str, *, is_alone: bool) -> dict[str, Any] | str:
    """The keys that read `table` there, or why there are none. `is_alone` says that it is the only one."""
    kind, form = server.get("type", "").lower(), server.get("format", "").lower()
    if kind in _CATALOGS:
        parts = [server[key] for key in _CATALOGS[kind] if key in server]
        names = [
            *(part if "${" in part else identifier(part) for part in parts),
            table if "." in table else identifier(table),
        ]
        return {"source": {"path": "table:" + ".".join(names)}}
    if kind in (*_DATABASES, "kafka") and "host" not in server:
        return "it has no host"
    if kind in _DATABASES:
        host = server["host"] + (f":{server['port']}" if "port" in server else "")
        name = f"{server['schema']}.{table}" if "schema" in server and "." not in table else table
        url = f"{_DATABASES[kind]}://{host}/{server.get('database', '')}"
        return {"source": {"type": "database", "path": url}, "dataset": name}
    if kind == "kafka":
        if form not in ("", "json"):
            return f"its messages are {form}, and only JSON is read"
        return {
            "source": {
                "type": "stream",
                "options": {"kind": "kafka", "brokers": server["host"], "topic": table},
            }
        }
    if kind not in _FILES or not (path := server.get("path") or server.get("location")):
        return f"a server of type '{kind}' is not read"
    if path.lower().startswith("jdbc:"):
        return "its location is a database, which belongs under our own 'source'"
    if "endpointUrl" in server:
        return "its endpointUrl belongs in Spark's settings"
    if form not in ("", "csv", "json", "jsonl", "parquet", "orc", "delta"):
        return f"the format '{form}' is not read"
    if not (is_alone or _NAME.search(path)):
        if re.search(r"\.\w+$|\*", path.rpartition("/")[2]):
            return "its path does not say where each table is; put {object} in it"
        path = f"{path.rstrip('/')}/{{object}}"
    source = {
        "path": re.sub("^s3://", "s3a://", _NAME.sub(lambda _: table, path)),
        **({"format": form} if form else {}),
    }
    options = (
        {"encoding": server["encoding"]} if "encoding" in server and form in ("csv", "json", "jsonl") else {}
    )
    options |= (
        {"delimiter": server["delimiter"]} if form == "csv" and len(server.get("delimiter", "")) == 1 else {}
    )
    return {"source": source | ({"options": options} if options else {})}
