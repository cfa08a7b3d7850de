"""What differs from one database to the next. A dialect only makes settings and SQL text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Dialect:
    """A JDBC database in general. `package` is the driver's Maven coordinate, if we can fetch it."""

    driver: str | None = None
    package: str | None = None
    quote_mark: str = '"'
    options: Mapping[str, str] = field(default_factory=dict)

    def quote(self, name: str) -> str:
        return self.quote_mark + name.replace(self.quote_mark, self.quote_mark * 2) + self.quote_mark

    def padded_query(self, relation: str, columns: Sequence[str]) -> str | None:
        """A query whose one row says of each text column whether it is padded; None if there is no way."""
        return None
