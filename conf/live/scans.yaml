# yaml-language-server: $schema=../../lakelogic_spark/schemas/contract.schema.json
# The newest scan of each parcel. scans.txt has made-up messages, each as KEY|VALUE.
info: { table_name: silver.parcels }
source:
  type: stream
  options: { kind: kafka, brokers: "env:BROKERS", topic: scans, max_offsets_per_trigger: 500000 }
primary_key: [parcel]
model:
  fields:
    - { name: parcel, type: string, required: true }
    - { name: depot, type: string }
    - { name: grams, type: int, min: 1 }
    - { name: scanned_at, type: timestamp, required: true }
materialization: { strategy: merge, sequence_by: scanned_at }
