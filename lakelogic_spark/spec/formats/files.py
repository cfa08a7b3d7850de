"""Find YAML files, and tell what each holds."""

import os
from pathlib import Path

from lakelogic_spark.errors import SpecError
from lakelogic_spark.spec.formats import project, yaml


def yaml_files(path: str) -> list[str]:
    """The file itself, or the YAML files under a folder, bar project files and hidden ones."""
    if not os.path.isdir(path):
        return [path]
    found = [
        str(file)
        for file in sorted(Path(path).rglob("*.y*ml"))
        if file.suffix in (".yaml", ".yml")
        and f"{file.stem}.yaml" not in project.FILES
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not found:
        raise SpecError(f"there is no YAML file in {path}", hint="Name a file, or a folder of *.yaml files.")
    return found


def kind_of(path: str) -> str:
    """Whether a file is a "contract", a "migration" or a "test" of a contract."""
    document = yaml.read_yaml(path)
    if "contract" in document or "tests" in document or Path(path).stem.endswith(".test"):
        return "test"
    is_contract = any(key in document for key in ("source", "model", "transformations", "quality", "info"))
    is_migration = any(key in document for key in ("sources", "joins", "target_table", "validation"))
    return "migration" if is_migration and not is_contract else "contract"
