# What is new in bronze, typed and checked; the newest row of each order wins.
info:
  table_name: "{catalog}.silver.orders"
  target_layer: silver

source:
  path: "table:{catalog}.bronze.orders"
  load_mode: incremental

primary_key: [order_id]
materialization:
  sequence_by: updated_at
  table_properties:
    delta.enableChangeDataFeed: true

model:
  fields:
    - { name: order_id, type: bigint, required: true }
    - { name: email, type: string, masking: hash }
    - { name: status, type: string, accepted_values: [placed, shipped, returned] }
    - { name: amount, type: "decimal(10,2)", min: 0 }
    - { name: updated_at, type: timestamp, required: true }
