"""Small ODCS files for tests."""

import yaml

from lakelogic_spark import load_contract
from tests.helpers import write


def odcs_file(folder, *tables, name="shop", **more):
    document = {"apiVersion": "v3.1.0", "kind": "DataContract", "id": name, "version": "1.0.0", **more}
    return write(
        folder / f"{name}.odcs.yaml", yaml.safe_dump({**document, "schema": list(tables)}, sort_keys=False)
    )


def odcs_table(folder, properties, **more):
    """The contract of a table `t`. `properties` are by name, each in YAML's flow style."""
    listed = [{"name": name, **yaml.safe_load(f"{{{text}}}")} for name, text in properties.items()]
    return load_contract(odcs_file(folder, {"name": "t", "properties": listed, **more}))


def ours(**keys):
    return [{"property": "lakelogic", "value": keys}]
