"""`{name}` placeholders and `${ENV_VAR}` references."""

import os
import re
from collections.abc import Mapping

from lakelogic_spark.errors import FilePosition, SpecError, keep_secret

_PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z_]\w*)\}")
_ENVIRONMENT = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_SECRET_NAME = re.compile("pass|pwd|secret|token|key|salt|credential", re.IGNORECASE)
_MAX_LENGTH = 1_000_000


def substitute(text: str, variables: Mapping[str, str], where: FilePosition | None = None) -> str:
    """Fill in `{name}`. Values may hold placeholders too; unknown names stay as they are.

    >>> substitute("{root}/{other}/x{4}", {"root": "/{env}", "env": "dev"})
    '/dev/{other}/x{4}'
    """

    def fill(text: str, open_names: tuple[str, ...]) -> str:
        def value(match: re.Match[str]) -> str:
            name = match[1]
            if name not in variables:
                return match[0]
            if name in open_names:
                chain = " -> ".join((*open_names, name))
                raise SpecError(f"variable '{name}' is defined by itself: {chain}", where, "Give it a value.")
            return fill(variables[name], (*open_names, name))

        filled = _PLACEHOLDER.sub(value, text)
        if open_names and len(filled) > _MAX_LENGTH:
            raise SpecError(f"variable '{open_names[0]}' grows past {_MAX_LENGTH:,} characters", where)
        return filled

    return fill(text, ())


def unresolved(text: str) -> str | None:
    """The first placeholder left in `text`."""
    match = _PLACEHOLDER.search(text)
    return match[1] if match else None


def expand_environment(text: str, where: FilePosition | None = None, *, secret: bool = False) -> str:
    """Fill in `${NAME}`. Values are kept out of our output if `secret`, or if the name suggests it."""

    def value(match: re.Match[str]) -> str:
        name = match[1]
        if name not in os.environ:
            raise SpecError(f"environment variable {name} is not set", where, f"Set it: export {name}=...")
        found = os.environ[name]
        # A short value under such a name, like PARTITION_KEY=id, would blot out ordinary words.
        return keep_secret(found) if secret or (_SECRET_NAME.search(name) and len(found) >= 6) else found

    return _ENVIRONMENT.sub(value, text)
