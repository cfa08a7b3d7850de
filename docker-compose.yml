# docker compose run --rm example      the example contract, on the cluster
# docker compose run --rm migration    the example migration, from PostgreSQL
# docker compose run --rm tests
name: lakelogic-spark

x-spark: &spark
  build: { context: ., target: jobs }
  # The driver and the executors must see the tables at one path.
  volumes: [lakehouse:/app/lakehouse]

x-job: &job
  <<: *spark
  profiles: [jobs]
  entrypoint:
    - spark-submit
    - --master=spark://master:7077
    - --conf=spark.sql.shuffle.partitions=4
    - --conf=spark.databricks.delta.snapshotPartitions=1

x-password: &password ${SHOP_DB_PASSWORD:-example-only-7f3a}

services:
  master:
    <<: *spark
    command: spark-class org.apache.spark.deploy.master.Master --host master
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/master/7077"]
      interval: 3s
      retries: 40

  worker:
    <<: *spark
    command: spark-class org.apache.spark.deploy.worker.Worker --cores 2 --memory 2g --work-dir /tmp/work spark://master:7077
    depends_on:
      master: { condition: service_healthy }

  postgres:
    image: postgres:15.13
    environment:
      POSTGRES_USER: shop
      POSTGRES_PASSWORD: *password
    volumes: ["./conf/migrations/orders_postgres.sql:/docker-entrypoint-initdb.d/shop.sql:ro"]
    healthcheck:
      # Over TCP, because the server that loads the rows listens only on a socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, shop]
      interval: 3s
      retries: 40

  example:
    <<: *job
    command: jobs/run_contract.py conf/contracts/customers.yaml --show
    depends_on: [worker]

  migration:
    <<: *job
    command: jobs/run_migration.py conf/migrations/orders_postgres.yaml --mode overwrite
    environment:
      SHOP_DB_URL: jdbc:postgresql://postgres:5432/shop
      SHOP_DB_USER: shop
      SHOP_DB_PASSWORD: *password
    depends_on:
      worker: { condition: service_started }
      postgres: { condition: service_healthy }

  tests:
    build: { context: ., target: tests }
    profiles: [jobs]
    init: true

volumes:
  lakehouse:
