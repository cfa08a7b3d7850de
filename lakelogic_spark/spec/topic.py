"""A Kafka topic as a contract's source, and the columns that its messages can give."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from lakelogic_spark.errors import FilePosition, SpecError, keep_secret
from lakelogic_spark.spec.variables import expand_environment, unresolved

COLUMN_PREFIX = "_kafka_"
KEY, TIME, PARTITION, OFFSET = (COLUMN_PREFIX + name for name in ("key", "timestamp", "partition", "offset"))
OPERATION = COLUMN_PREFIX + "op"
CHANGED_AT = COLUMN_PREFIX + "changed_at"
"""When the database made the change that a Debezium event tells of."""

SCHEME = "kafka://"


@dataclass(frozen=True)
class Access:
    """How to reach the brokers. It holds the password, so it is made only for a run."""

    brokers: str
    protocol: str = "PLAINTEXT"
    mechanism: str = "PLAIN"
    user: str = ""
    password: str = field(default="", repr=False)
    ca_file: str = ""
    group_id: str = ""


@dataclass(frozen=True)
class Topic:
    """A topic as written: references in `options` are filled in only when it is opened.

    A first run begins at `start`: `earliest`, `latest`, or an offset for each partition. With an `interval`,
    in seconds, the run goes on when it has caught up.
    """

    name: str
    where: FilePosition
    options: Mapping[str, str] = field(default_factory=dict, repr=False)
    start: str | Mapping[int, int] = "earliest"
    max_offsets: int | None = None
    interval: float | None = None
    is_debezium: bool = False
    fail_on_data_loss: bool = True

    def resolved_name(self) -> str:
        name = self._filled(self.name) or self._event_hub().get("entitypath", "")
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
            hint = "Name one topic, in letters, digits, '.', '_' and '-'. For several, write a contract each."
            raise SpecError(f"'{name}' is not a topic's name", self.where, hint)
        return name

    def access(self) -> Access:
        stated = {
            name: self._filled(text, secret=name in ("sasl_password", "connection_string"))
            for name, text in self.options.items()
        }
        shared = {"ca_file": stated.get("ssl_ca_location", ""), "group_id": stated.get("group_id", "")}
        if hub := self._event_hub():
            host = hub["endpoint"].removeprefix("sb://").strip("/")
            brokers = stated.get("brokers", host if ":" in host else f"{host}:9093")
            protocol = stated.get("security_protocol", "SASL_SSL").upper()
            return Access(
                brokers, protocol, "PLAIN", "$ConnectionString", stated["connection_string"], **shared
            )
        user, password = stated.get("sasl_username", ""), stated.get("sasl_password", "")
        protocol = stated.get("security_protocol", "SASL_SSL" if password else "PLAINTEXT").upper()
        mechanism = stated.get("sasl_mechanism", "PLAIN").upper()
        return Access(stated["brokers"], protocol, mechanism, user, password, **shared)

    def _event_hub(self) -> dict[str, str]:
        if "connection_string" not in self.options:
            return {}
        parts = self._filled(self.options["connection_string"], secret=True).split(";")
        found = {name.strip().lower(): value for name, _, value in (part.partition("=") for part in parts)}
        keep_secret(found.get("sharedaccesskey", ""))
        if "endpoint" not in found:
            hint = "Copy it from the shared access policy; it starts with Endpoint=sb://."
            raise SpecError("connection_string has no Endpoint", self.where, hint)
        return found

    def _filled(self, text: str, *, secret: bool = False) -> str:
        if name := unresolved(text):
            raise SpecError(f"'{{{name}}}' has no value in '{text}'", self.where, f"Pass --var {name}=VALUE.")
        return expand_environment(text, self.where, secret=secret)
