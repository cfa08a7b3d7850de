"""Run by scripts/test-databricks, where pyspark is databricks-connect's. It needs no JVM and no workspace."""

import ast
import base64
import importlib
import importlib.metadata
import json
import os
import pkgutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import lakelogic_spark
from lakelogic_spark.errors import RunError, scrub
from lakelogic_spark.spark.errors import quiet_query_logs
from lakelogic_spark.spec.variables import expand_environment


def import_everything():
    modules = [found.name for found in pkgutil.walk_packages(lakelogic_spark.__path__, "lakelogic_spark.")]
    for name in set(modules) - {"lakelogic_spark.__main__"}:
        importlib.import_module(name)
    with quiet_query_logs():  # It imports only when it is entered.
        return len(modules)


def missing_functions():
    """Each `F.name` in the package that this pyspark lacks."""
    from pyspark.sql import functions

    trees = (ast.parse(path.read_bytes()) for path in Path(lakelogic_spark.__file__).parent.rglob("*.py"))
    nodes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    return {node.attr for node in nodes if getattr(node.value, "id", "") == "F"} - set(dir(functions))


class SecretsApi(BaseHTTPRequestHandler):
    def do_GET(self):
        found = self.path == "/api/2.0/secrets/get?scope=shop&key=db"
        absent = {"error_code": "RESOURCE_DOES_NOT_EXIST", "message": "No such secret"}
        body = json.dumps({"value": base64.b64encode(b"h0rse!").decode()} if found else absent)
        self.send_response(200 if found else 404)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *line):
        pass


def read_secrets():
    """Through the real SDK, from a stand-in for the workspace on loopback."""
    server = HTTPServer(("127.0.0.1", 0), SecretsApi)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    login = {"HOST": f"http://127.0.0.1:{server.server_port}", "TOKEN": "made-up", "AUTH_TYPE": "pat"}
    os.environ.update({f"DATABRICKS_{name}": value for name, value in login.items()})
    assert expand_environment("pw={{secrets/shop/db}}") == "pw=h0rse!"
    assert scrub("said h0rse!") == "said ***"
    try:
        expand_environment("{{secrets/shop/other}}")
    except RunError as error:
        assert "'other' of scope 'shop'" in str(error) and "No such secret" in str(error), error
    else:
        raise AssertionError("an absent secret was read")


if __name__ == "__main__":
    count = import_everything()
    assert not missing_functions(), missing_functions()
    read_secrets()
    print(
        f"databricks-connect {importlib.metadata.version('databricks-connect')}: {count} modules, secrets: ok"
    )
