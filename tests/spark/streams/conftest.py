"""One broker for all the tests of this folder."""

import pytest

from tests import kafka as brokers
from tests.spark.streams.feeds import Feed


@pytest.fixture(scope="package")
def kafka():
    with brokers.server() as running:
        yield running


@pytest.fixture
def feed(spark, kafka, tmp_path, interpreted):
    return Feed(spark, kafka, tmp_path, kafka.new_topic())
