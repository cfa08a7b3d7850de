"""A MariaDB or MySQL server of the tests' own, on loopback."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
QUICK = [
    "--innodb-buffer-pool-size=64M",
    "--innodb-flush-log-at-trx-commit=0",
    "--innodb-doublewrite=0",
    "--performance-schema=0",
]


@dataclass(frozen=True)
class MySQL:
    product: str
    client: str
    port: int
    password: str
    user: str = "tester"
    database: str = "shop"

    @property
    def url(self):
        return f"jdbc:{self.product}://127.0.0.1:{self.port}/{self.database}"

    def session(self):
        """A running client, with pipes."""
        command = [self.client, "--no-defaults", "--batch", "--raw", "--skip-column-names", "--local-infile"]
        command += ["--default-character-set=utf8mb4", "-h", "127.0.0.1", "-P", str(self.port)]
        command += ["--unbuffered", "-u", self.user, self.database]
        environment = {**os.environ, "MYSQL_PWD": self.password}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, env=environment, encoding="utf-8", **pipes)

    def attempt(self, script):
        client = self.session()
        printed, errors = client.communicate(script)
        return subprocess.CompletedProcess(client.args, client.returncode, printed, errors)

    def run(self, script):
        """Run a script, and return what the client prints: tabs, and nothing escaped."""
        done = self.attempt(script)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()


def program(product, name):
    if product == "mysql":
        folders = os.environ.get("MYSQL_BIN") or str(ROOT / ".venv-mysql/bin")
        return shutil.which(name, path=folders) or pytest.skip(
            "MySQL is not installed: run scripts/test-mysql"
        )
    folders = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=folders) or pytest.skip("MariaDB is not installed")


@contextmanager
def server(product):
    """Start "mariadb" or "mysql", two hours east of UTC."""
    daemon = program(product, f"{product}d")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        mysql = MySQL(product, program(product, product), free.getsockname()[1], secrets.token_hex(12))
    with tempfile.TemporaryDirectory() as folder:
        common = ["--no-defaults", f"--datadir={folder}/data", *QUICK] + ["--user=root"] * (os.getuid() == 0)
        if product == "mysql":
            common += ["--innodb-redo-log-capacity=16M", "--skip-log-bin"]
            install, own = [daemon, *common, "--initialize-insecure"], ["--mysqlx=0"]
        else:
            common += ["--innodb-log-file-size=16M"]
            install, own = [program(product, "mariadb-install-db"), *common, "--skip-test-db"], []
        done = subprocess.run(install, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

        account = f"'{mysql.user}'@'127.0.0.1'"
        Path(folder, "init.sql").write_text(
            "CREATE DATABASE shop CHARACTER SET utf8mb4;\n"
            f"CREATE USER {account} IDENTIFIED BY '{mysql.password}';\n"
            f"GRANT ALL ON *.* TO {account} WITH GRANT OPTION;\n"
        )
        own += ["--bind-address=127.0.0.1", f"--port={mysql.port}", f"--socket={folder}/socket"]
        own += [f"--init-file={folder}/init.sql", f"--log-error={folder}/log.err", "--skip-name-resolve"]
        own += ["--default-time-zone=+02:00", "--local-infile=1"]
        process = subprocess.Popen([daemon, *common, *own], stderr=subprocess.DEVNULL)
        try:
            deadline = time.monotonic() + 120
            while mysql.attempt("SELECT 1").returncode:
                starting = process.poll() is None and time.monotonic() < deadline
                assert starting, Path(folder, "log.err").read_text()
                time.sleep(0.1)
            yield mysql
        finally:
            process.kill()
            process.wait()
