"""The package's layers, which docs/development.md describes."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "lakelogic_spark"
LAYERS = [
    {"cli"},
    {"commands"},
    {"workflows"},
    {"listeners"},
    {"engine", "reconcile"},
    {"sources", "targets"},
    {"delta", "databases"},
    {"spark"},
    {"compiler"},
    {"spec"},
    {"reports", "sql"},
    {"errors", "version"},
]
NOT_YET = {
    "spark/staging",
    "targets/strategies",
    "spark/views",
    "databases/jdbc",
    "delta/state",
    "targets/files",
}
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}
MODULES = {
    path.relative_to(PACKAGE).with_suffix("").parts: ast.parse(path.read_text(encoding="utf-8"))
    for path in PACKAGE.rglob("*.py")
    if path not in (PACKAGE / "__init__.py", PACKAGE / "__main__.py")
}


def imports():
    """Each module with each name that it imports; ours are without the package's own name."""
    for module, tree in MODULES.items():
        for node in ast.walk(tree):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                name = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
                yield module, tuple(name.removeprefix("lakelogic_spark.").split("."))


def test_imports_point_down():
    upward = {
        "/".join(module)
        for module, name in imports()
        if name[0] in LEVELS and name[0] != module[0] and LEVELS[name[0]] <= LEVELS[module[0]]
    }
    assert upward == NOT_YET


def test_nothing_below_the_spark_layer_imports_pyspark():
    users = {module[0] for module, name in imports() if name[0] in ("pyspark", "py4j")}
    assert [layer for layer in users if LEVELS[layer] > LEVELS["spark"]] == []
