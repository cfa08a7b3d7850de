"""Find YAML files, and tell what each holds."""

from collections.abc import Iterator
from pathlib import Path

from lakelogic_spark.errors import SpecError
from lakelogic_spark.spec import storage
from lakelogic_spark.spec.formats import project, yaml
from lakelogic_spark.spec.formats.odcs.document import is_odcs

_SUFFIXES = (".yaml", ".yml")
_CONTRACT_KEYS = ("source", "model", "transformations", "quality", "info")
_MIGRATION_KEYS = ("sources", "joins", "target_table", "validation", "tables", "target_schema")


def yaml_files(path: str) -> list[str]:
    """The file itself, or the YAML files under a folder, bar project files and those `passed_over`."""
    if not storage.is_folder(path):
        return [storage.plain(path)]
    found = [file for file, reason in _files(path) if not reason]
    if not found:
        raise SpecError(f"there is no YAML file in {path}", hint="Name a file, or a folder of *.yaml files.")
    return found


def passed_over(folder: str) -> dict[str, str]:
    """The YAML files, and folders that hold some, which `yaml_files` leaves out; each with the reason."""
    return {file: reason for file, reason in _files(folder) if reason}


def _files(folder: str) -> Iterator[tuple[str, str]]:
    """Each YAML file, with the reason to pass it over if there is one."""
    return _walk_remote(folder) if storage.is_remote(folder) else _walk(Path(storage.plain(folder)))


def _as_yaml(path: str) -> Iterator[tuple[str, str]]:
    name = Path(path)
    if name.suffix.lower() in _SUFFIXES and f"{name.stem}.yaml" not in project.FILES:
        hidden = "hidden" if name.name.startswith(".") else ""
        yield path, hidden or ("" if name.suffix in _SUFFIXES else "not named *.yaml or *.yml")


def _walk_remote(folder: str) -> Iterator[tuple[str, str]]:
    for name, is_folder in sorted(storage.remote(folder).entries(folder).items()):
        path = f"{folder.rstrip('/')}/{name}"
        if not is_folder:
            yield from _as_yaml(path)
        elif not name.startswith("."):
            yield from _walk_remote(path)
        elif any(_walk_remote(path)):
            yield path, "hidden"


def _walk(folder: Path) -> Iterator[tuple[str, str]]:
    for path in sorted(folder.glob("*")):
        hidden = "hidden" if path.name.startswith(".") else ""
        if not path.is_dir():
            yield from _as_yaml(str(path))
        elif not hidden and not path.is_symlink():
            yield from _walk(path)
        elif any(file.suffix in _SUFFIXES for file in path.rglob("*.y*ml")):
            yield str(path), hidden or "a link to a folder"


def kind_of(path: str) -> str:
    """Whether a file is a "contract", a "migration" or a "test" of a contract."""
    document = yaml.read_yaml(path)
    if is_odcs(document):
        return "contract"
    is_contract = any(key in document for key in _CONTRACT_KEYS)
    is_migration = any(key in document for key in _MIGRATION_KEYS)
    is_test = ("contract" in document or "tests" in document) and not is_contract and not is_migration
    if is_test or Path(path).stem.endswith(".test"):
        return "test"
    return "migration" if is_migration and not is_contract else "contract"


def is_whole_test(path: str) -> bool:
    """Whether a file is a test beyond doubt, and no contract that is taken for one."""
    keys = yaml.read_yaml(path).keys()
    return keys >= {"contract", "tests"} and keys.isdisjoint(_CONTRACT_KEYS)
