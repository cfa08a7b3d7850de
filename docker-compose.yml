# docker compose run --rm example      the example contract, on the cluster
# docker compose run --rm migration    the example migration, from PostgreSQL
# docker compose run --rm database     a contract that follows a table of that PostgreSQL
# docker compose run --rm stream       a contract that drains a Kafka topic
# docker compose run --rm bucket       the example contract, into an S3 bucket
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

  database:
    <<: *job
    command: jobs/run_contract.py conf/live/orders.yaml --show
    environment:
      SHOP_URI: postgresql://shop:${SHOP_DB_PASSWORD:-example-only-7f3a}@postgres:5432/shop
    depends_on:
      worker: { condition: service_started }
      postgres: { condition: service_healthy }

  kafka:
    image: &kafka apache/kafka:4.1.2
    profiles: [kafka]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_NUM_PARTITIONS: 3
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 5s
      retries: 40

  scans:
    image: *kafka
    profiles: [kafka]
    volumes: ["./conf/live/scans.txt:/scans.txt:ro"]
    command:
      - sh
      - -c
      - >-
        /opt/kafka/bin/kafka-console-producer.sh --bootstrap-server kafka:9092 --topic scans
        --property parse.key=true --property 'key.separator=|' </scans.txt
    depends_on:
      kafka: { condition: service_healthy }

  stream:
    <<: *job
    profiles: [kafka]
    command: jobs/run_contract.py conf/live/scans.yaml --show
    environment:
      BROKERS: kafka:9092
    depends_on:
      worker: { condition: service_started }
      scans: { condition: service_completed_successfully }

  s3:
    image: chrislusf/seaweedfs
    profiles: [s3]
    command: server -s3 -master.telemetry=false -master.volumeSizeLimitMB=64 -s3.config=/identities.json
    volumes: ["./conf/live/s3-identities.json:/identities.json:ro"]
    healthcheck:
      # It also makes the bucket.
      test: [CMD-SHELL, "printf 's3.bucket.create -name lake\\ns3.bucket.list\\n' | weed shell | grep -q 'lake.*size'"]
      interval: 5s
      retries: 40

  bucket:
    <<: *job
    profiles: [s3]
    command:
      - --packages=org.apache.hadoop:hadoop-aws:3.4.2
      - --conf=spark.jars.ivy=/app/lakehouse/.ivy
      - --conf=spark.hadoop.fs.s3a.endpoint=http://s3:8333
      - --conf=spark.hadoop.fs.s3a.endpoint.region=us-east-1
      - --conf=spark.hadoop.fs.s3a.path.style.access=true
      - --conf=spark.hadoop.fs.s3a.access.key=example
      - --conf=spark.hadoop.fs.s3a.secret.key=example-only-7f3a
      - --conf=spark.hadoop.fs.s3a.aws.credentials.provider=org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider
      - jobs/run_contract.py
      - conf/contracts/customers.yaml
      - --target=s3a://lake/customers
      - --show
    depends_on:
      worker: { condition: service_started }
      s3: { condition: service_healthy }

  tests:
    build: { context: ., target: tests }
    profiles: [jobs]
    init: true

volumes:
  lakehouse:
