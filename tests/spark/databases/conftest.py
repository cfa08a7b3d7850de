"""One server of each product for all the tests of this folder."""

import pytest

from tests import mysql as mysql_servers
from tests import postgres as postgres_servers


@pytest.fixture(scope="session")
def postgres():
    with postgres_servers.server() as running:
        yield running


@pytest.fixture(scope="session")
def mariadb():
    with mysql_servers.server("mariadb") as running:
        yield running


@pytest.fixture(scope="session")
def mysql():
    with mysql_servers.server("mysql") as running:
        yield running
