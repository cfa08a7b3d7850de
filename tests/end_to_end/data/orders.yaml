primary_key: [order_id]
source:
  path: day1.csv
links:
  - { name: stores, path: stores.csv }
model:
  fields:
    - { name: order_id, type: int, required: true }
    - { name: store_id, type: int }
    - { name: amount, type: "decimal(9,2)" }
    - { name: updated, type: date }
transformations:
  - lookup: { field: store, reference: stores, on: store_id, key: id, value: name, default_value: online }
quality:
  row_rules:
    - { name: amount_positive, sql: amount > 0 }
    - { name: short_id, sql: "CAST(order_id AS STRING) RLIKE '^[0-9]{1,3}$'" }
materialization:
  strategy: merge
  sequence_by: updated
