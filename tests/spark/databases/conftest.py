"""One server of each product for all the tests of this folder."""

import pytest

from tests import mysql as mysql_servers
from tests import postgres as postgres_servers
from tests.spark.databases.shops import password_variable


def with_password_set(server):
    with server as running, pytest.MonkeyPatch.context() as patch:
        patch.setenv(password_variable(running), running.password)
        yield running


@pytest.fixture(scope="session")
def postgres():
    yield from with_password_set(postgres_servers.server())


@pytest.fixture(scope="session")
def mariadb():
    yield from with_password_set(mysql_servers.server("mariadb"))


@pytest.fixture(scope="session")
def mysql():
    yield from with_password_set(mysql_servers.server("mysql"))
