# Each new file once, every column as text.
info:
  table_name: "{catalog}.bronze.orders"
  target_layer: bronze

source:
  path: "{landing}/orders"
  load_mode: incremental

model:
  fields:
    - { name: order_id, type: string }
    - { name: email, type: string, masking: hash }
