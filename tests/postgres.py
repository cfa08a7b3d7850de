"""A PostgreSQL server of the tests' own, on loopback."""

import glob
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest


@dataclass(frozen=True)
class Postgres:
    programs: Path
    port: int
    password: str
    user: str = "tester"
    database: str = "postgres"

    @property
    def url(self):
        return f"jdbc:postgresql://127.0.0.1:{self.port}/{self.database}"

    def session(self):
        """A running psql, with pipes."""
        command = [self.programs / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-h", "127.0.0.1"]
        command += ["-p", str(self.port), "-U", self.user, self.database]
        environment = {**os.environ, "PGPASSWORD": self.password, "PGCLIENTENCODING": "UTF8"}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, env=environment, encoding="utf-8", **pipes)

    def run(self, script):
        """Run a psql script, and return what it prints."""
        client = self.session()
        printed, errors = client.communicate(script)
        assert client.returncode == 0, errors
        return printed.strip()


@contextmanager
def server():
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if not found:
        pytest.skip("PostgreSQL is not installed")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        postgres = Postgres(Path(found).resolve().parent, free.getsockname()[1], secrets.token_hex(12))
    # PostgreSQL refuses to run as root, and pytest's folders are closed to other users.
    owner = "nobody" if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(postgres.password)
        for path in (folder, f"{folder}/password") if owner else ():
            shutil.chown(path, owner)

        def call(program, *arguments):
            command = [postgres.programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=owner, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        login = ["-U", postgres.user, "-A", "scram-sha-256", "--pwfile", "password"]
        call("initdb", *login, "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-h 127.0.0.1 -p {postgres.port} -k {folder} -F -c timezone=Asia/Kathmandu"
        call("pg_ctl", "-w", "-l", f"{folder}/log", "-o", options, "start")
        try:
            yield postgres
        finally:
            call("pg_ctl", "-w", "-m", "immediate", "stop")
