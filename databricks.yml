# Two nightly jobs on serverless compute. See docs/running-databricks.md.
bundle:
  name: lakelogic-spark

variables:
  catalog:
    description: The Unity Catalog catalog of the target tables.
    default: main
  schema:
    description: The schema of the target tables.
    default: lakelogic
  landing:
    description: The folder of a volume that holds the example's CSV files.
    default: /Volumes/${var.catalog}/${var.schema}/landing

artifacts:
  wheel:
    type: whl
    path: .
    build: python3 -m pip wheel --no-deps --wheel-dir dist .
    # Serverless compute caches a wheel by its version.
    dynamic_version: true

targets:
  dev:
    default: true
    mode: development
  prod:
    mode: production
    workspace:
      root_path: /Workspace/Users/${workspace.current_user.userName}/.bundle/${bundle.name}/${bundle.target}

resources:
  jobs:
    customers:
      name: customers
      max_concurrent_runs: 1
      schedule: { quartz_cron_expression: "0 0 2 * * ?", timezone_id: UTC }
      environments: &environments
        - environment_key: default
          spec:
            environment_version: "4"
            dependencies: [./dist/*.whl]
      tasks:
        - task_key: run
          environment_key: default
          python_wheel_task:
            package_name: lakelogic_spark
            entry_point: lakelogic-spark
            parameters:
              - run
              - ${workspace.file_path}/conf/contracts/customers.yaml
              - --source=${var.landing}/customers.csv
              - --link=countries=${var.landing}/countries.csv
              - --target=table:${var.catalog}.${var.schema}.customers
              # A repair keeps the job's run id, so it cannot load the batch twice.
              - --run-id={{job.run_id}}

    orders:
      name: orders
      max_concurrent_runs: 1
      schedule: { quartz_cron_expression: "0 0 3 * * ?", timezone_id: UTC }
      environments: *environments
      tasks:
        - task_key: migrate
          environment_key: default
          python_wheel_task:
            package_name: lakelogic_spark
            entry_point: lakelogic-spark
            parameters:
              - migrate
              - ${workspace.file_path}/conf/migrations/orders.yaml
              - --source=orders=${var.landing}/orders.csv
              - --source=stores=${var.landing}/stores.csv
              - --target=table:${var.catalog}.${var.schema}.orders
              - --mode=overwrite
              - --run-id={{job.run_id}}
