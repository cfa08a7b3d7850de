"""An S3 server of the tests' own, on loopback."""

import hashlib
import json
import secrets
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import quote
from xml.etree import ElementTree

from tests.end_to_end.processes import free_port


@dataclass(frozen=True)
class S3:
    url: str
    secret: str
    key: str = "tester"

    @property
    def settings(self):
        """For Spark. With any other provider, the client would look for a cloud's metadata service."""
        settings = {
            "endpoint": self.url,
            "endpoint.region": "us-east-1",
            "path.style.access": "true",
            "connection.ssl.enabled": "false",
            "access.key": self.key,
            "secret.key": self.secret,
            "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        }
        return {f"spark.hadoop.fs.s3a.{name}": value for name, value in settings.items()}

    def get(self, path, *options, data=None):
        """By curl, so that what Spark wrote is seen by another client."""
        login = ["--aws-sigv4", "aws:amz:us-east-1:s3", "-u", f"{self.key}:{self.secret}"]
        # Older releases of curl sign the body without sending its digest.
        login += ["-H", f"x-amz-content-sha256: {hashlib.sha256(data or b'').hexdigest()}"]
        command = ["curl", "-sSf", "--noproxy", "*", *login, *options, f"{self.url}/{quote(path)}"]
        return subprocess.run(command, input=data, capture_output=True, check=True).stdout.decode()

    def put(self, path, text=""):
        """Store an object, or make a bucket."""
        upload = ["-H", "Content-Type: application/octet-stream", "--data-binary", "@-"] if text else []
        self.get(path, "-X", "PUT", *upload, data=text.encode())

    def keys(self, bucket):
        return [key.text for key in ElementTree.fromstring(self.get(bucket)).iterfind(".//{*}Key")]


@contextmanager
def server(folder):
    ports = {
        f"{part}.port{kind}": free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    s3 = S3(f"http://127.0.0.1:{ports['s3.port']}", secrets.token_hex(12))
    login = {"accessKey": s3.key, "secretKey": s3.secret}
    identity = {"name": "t", "credentials": [login], "actions": ["Admin", "Read", "Write", "List", "Tagging"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = {
        **ports,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "dir": folder,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 100,
        "s3.port.iceberg": 0,
        "s3.config": folder / "s3.json",
    }
    command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 120
        while not _answers(s3):
            assert process.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()[
                -3000:
            ]
            time.sleep(0.3)
        yield s3
    finally:
        process.kill()
        process.wait()


def _answers(s3):
    try:
        return bool(s3.get(""))
    except subprocess.CalledProcessError:
        return False
