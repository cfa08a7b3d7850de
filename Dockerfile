FROM apache/spark:4.1.2-scala2.13-java17-python3-ubuntu AS jobs
USER root
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv && rm -rf /var/lib/apt/lists/*
COPY scripts/install-jars /usr/local/bin/
RUN install-jars

WORKDIR /app
COPY --chown=spark:spark . .
# A new named volume takes its owner from the folder that it is mounted on.
RUN python3 -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir ".[postgres,kafka,notifications,openlineage]" \
    && rm -rf build ./*.egg-info && mkdir lakehouse && chown spark:spark . lakehouse
ENV PATH=/opt/venv/bin:/opt/spark/bin:$PATH PYSPARK_PYTHON=/opt/venv/bin/python
USER spark

# The tests bring their own pinned PySpark and start their own databases, as they do outside Docker.
FROM jobs AS tests
USER root
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends git postgresql \
    mariadb-server && rm -rf /var/lib/apt/lists/* && usermod --home /home/spark spark && install -d -o spark /home/spark
USER spark
ENV HOME=/home/spark PYSPARK_PYTHON=/app/.venv/bin/python
RUN scripts/test --version
ENTRYPOINT ["env", "-u", "SPARK_HOME", "scripts/test"]
