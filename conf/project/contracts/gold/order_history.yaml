# One row for each status that an order has had, with its period.
info:
  table_name: "{catalog}.gold.order_history"
  target_layer: gold

source:
  path: "table:{catalog}.silver.orders"
  load_mode: incremental

primary_key: [order_id]
transformations:
  - select: { columns: [order_id, status, amount, updated_at] }

materialization:
  strategy: scd2
  scd2:
    timestamp_field: updated_at
    track_columns: [status]
