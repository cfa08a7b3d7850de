# yaml-language-server: $schema=../../lakelogic_spark/schemas/contract.schema.json
version: 1.0.0
info:
  title: Page views by tag
  table_name: silver.events

source:
  path: ../data/events.jsonl

model:
  fields:
    - { name: event_id, type: bigint, required: true }
    - { name: at, type: timestamp, required: true }
    - { name: tag, type: string }
    - { name: seconds, type: "decimal(6,1)", min: 0 }
    - { name: length, type: string }

schema_policy:
  unknown_fields: drop

transformations:
  - explode: { field: tags, output: tag }
  - bucket:
      field: length
      source: seconds
      bins:
        - { lt: 10, label: glance }
        - { lt: 120, label: read }
      default: study
