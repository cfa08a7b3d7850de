domain: shop
system: web

storage:
  landing: "{root}/landing"
variables:
  root: ../..
  catalog: dev

environments:
  dev: { catalog: dev }
  prod: { catalog: main, root: "${SHOP_ROOT}" }

lineage:
  enabled: true
metadata:
  run_log_table: "{catalog}.ops.runs"

server:
  bronze: { cast_to_string: true }
  silver: { schema_policy: { unknown_fields: drop } }
materialization:
  silver: { strategy: merge }
