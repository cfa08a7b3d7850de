"""Mappings and lists that remember where each entry was written, in whichever format."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from lakelogic_spark.errors import FilePosition


class Positioned:
    """The position of a mapping or a list, and the position and spelling of each entry."""

    def __init__(self, where: FilePosition) -> None:
        self.where = where
        self.key_places: dict[Any, FilePosition] = {}
        self.value_places: dict[Any, FilePosition] = {}
        self.spellings: dict[Any, str] = {}

    def key_at(self, key: Any) -> FilePosition:
        return self.key_places.get(key, self.where)

    def at(self, key: Any) -> FilePosition:
        """Where an entry's value starts; the place of the whole if there is no such entry."""
        return self.value_places.get(key, self.where)


class Settings(dict[str, Any], Positioned):
    """A mapping of settings, each with its position."""

    def __init__(self, where: FilePosition) -> None:
        Positioned.__init__(self, where)

    @staticmethod
    def of(values: Mapping[str, Any], where: FilePosition) -> Settings:
        """Settings from plain values, all written at one position."""

        def convert(value: Any) -> Any:
            if isinstance(value, list | tuple):
                items = SettingsList(where)
                items += map(convert, value)
                return items
            return Settings.of(value, where) if isinstance(value, Mapping) else value

        settings = Settings(where)
        settings.update({key: convert(value) for key, value in values.items()})
        return settings

    def take(self, key: str, other: Settings, other_key: str | None = None) -> None:
        """Copy one entry of `other`, with its place."""
        other_key = key if other_key is None else other_key
        self[key] = other[other_key]
        self.key_places[key], self.value_places[key] = other.key_at(other_key), other.at(other_key)
        self.spellings.pop(key, None)
        if other_key in other.spellings:
            self.spellings[key] = other.spellings[other_key]

    def is_null_key(self, key: str) -> bool:
        """Keys are kept as text, so this tells `null:` from `"null":`."""
        place = self.key_at(key)
        return key.lower() in ("null", "~") and place.text[place.column - 1 :].startswith(key)

    def section(self, key: str) -> Settings:
        """The mapping under `key`; an empty one if it is absent."""
        return self[key] if isinstance(self.get(key), Settings) else Settings(self.key_at(key))

    def entries(self, key: str) -> SettingsList:
        """The list under `key`; an empty one if it is absent."""
        return self[key] if isinstance(self.get(key), SettingsList) else SettingsList(self.key_at(key))


class SettingsList(list[Any], Positioned):
    def __init__(self, where: FilePosition) -> None:
        Positioned.__init__(self, where)

    def add(self, other: Any, key: str | int) -> None:
        """Append one entry of a mapping or a list, with its place."""
        self.value_places[len(self)] = other.at(key)
        if key in other.spellings:
            self.spellings[len(self)] = other.spellings[key]
        self.append(other[key])


def overlaid(layers: Iterable[Settings], result: Settings) -> Settings:
    """Lay each layer's settings over `result`, at every depth."""
    for layer in layers:
        for key in layer:
            below = result.get(key)
            result.take(key, layer)
            if isinstance(layer[key], Settings):
                parts = [part for part in (below, layer[key]) if isinstance(part, Settings)]
                result[key] = overlaid(parts, Settings(layer.key_at(key)))
    return result
