"""The small files that the driver itself reads and writes, YAML and reports: at a path or at a URI."""

import glob
import os
import posixpath
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Protocol

_URI = re.compile(r"([A-Za-z][\w+.-]+:(?://[^/]*|(?=/)))(.*)", re.DOTALL)


class RemoteFiles(Protocol):
    """Files at URIs. A failure is an `OSError`."""

    def read(self, uri: str, limit: int) -> bytes: ...
    def write(self, uri: str, data: bytes) -> None: ...
    def remove(self, uri: str) -> None: ...
    def is_file(self, uri: str) -> bool: ...
    def is_folder(self, uri: str) -> bool: ...
    def matches(self, pattern: str) -> bool: ...
    def entries(self, folder: str) -> dict[str, bool]:
        """Each name in a folder, and whether it is a folder too."""


backends: list[Callable[[str], RemoteFiles]] = []
"""The package adds Spark's here, so that this layer need not import it."""


def remote(uri: str) -> RemoteFiles:
    return backends[-1](uri)


def plain(path: str | os.PathLike[str]) -> str:
    """A `file:` URI as a path; anything else as it is.

    >>> plain("file:///tmp/a.yaml"), plain("s3a://conf/a.yaml")
    ('/tmp/a.yaml', 's3a://conf/a.yaml')
    """
    return re.sub(r"^file:(//(localhost)?)?(?=/)", "", os.fspath(path))


def is_remote(name: str) -> bool:
    return bool(_URI.match(plain(name)))


def read(name: str, limit: int) -> bytes:
    if is_remote(name):
        return remote(name).read(name, limit)
    with open(plain(name), "rb") as file:
        return file.read(limit)


def write(name: str, text: str) -> None:
    if is_remote(name):
        return remote(name).write(name, text.encode())
    Path(plain(name)).parent.mkdir(parents=True, exist_ok=True)
    Path(plain(name)).write_text(text, encoding="utf-8")


def is_file(name: str) -> bool:
    return remote(name).is_file(name) if is_remote(name) else os.path.isfile(plain(name))


def is_folder(name: str) -> bool:
    return remote(name).is_folder(name) if is_remote(name) else os.path.isdir(plain(name))


def beside(file: str, relative: str) -> str:
    """A path as seen from a file's folder.

    >>> beside("s3a://conf/contracts/a.yaml", "../data/a.csv")
    's3a://conf/data/a.csv'
    """
    if _URI.match(relative) or os.path.isabs(relative):
        return plain(relative)
    if uri := _URI.match(file):
        return uri[1] + posixpath.normpath(posixpath.join(posixpath.dirname(uri[2]), relative))
    return os.path.normpath(os.path.join(os.path.dirname(file), relative))


def found_beside(file: str, relative: str) -> str | None:
    """`beside`, if that path exists or, as a glob, matches something."""
    if is_remote(file):
        path = beside(file, relative)
        files = remote(path)
        return (
            path if files.matches(re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)) or files.matches(path) else None
        )
    folder = os.path.dirname(os.path.abspath(file))
    path = os.path.join(folder, relative)
    exists = os.path.exists(path) or next(glob.iglob(os.path.join(glob.escape(folder), relative)), None)
    return os.path.abspath(path) if exists else None


def folders_above(file: str) -> list[str]:
    """A file's folder and those above it, up to the root of a repository or of a bucket."""
    if uri := _URI.match(file):
        return [f"{uri[1]}{folder}" for folder in PurePosixPath(uri[2]).parents]
    folders = list(Path(os.path.abspath(file)).parents)
    top = next((n for n, folder in enumerate(folders) if (folder / ".git").exists()), len(folders))
    return list(map(str, folders[: top + 1]))
