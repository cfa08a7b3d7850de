"""Which files lack a column that others in their batch have."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache

from lakelogic_spark.spark.files import File

FileGroups = Sequence[tuple[Sequence[File], Iterable[str]]]
"""Files with the names of their columns."""


class Lacking(Mapping[str, tuple[str, ...]]):
    """Each of `names` with the paths of the files that lack it. `groups` is called on first use."""

    def __init__(self, names: Sequence[str], groups: Callable[[], FileGroups]) -> None:
        def find() -> dict[str, tuple[str, ...]]:
            own = [(files, set(map(str.lower, columns))) for files, columns in groups()]
            paths = {n: [f.path for files, has in own if n.lower() not in has for f in files] for n in names}
            return {name: tuple(sorted(found)) for name, found in paths.items() if found}

        self._found = cache(find)

    def __getitem__(self, name: str) -> tuple[str, ...]:
        return self._found()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._found())

    def __len__(self) -> int:
        return len(self._found())
