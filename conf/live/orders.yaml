# yaml-language-server: $schema=../../lakelogic_spark/schemas/contract.schema.json
# Follows the tables of ../migrations/orders_postgres.sql. SHOP_URI is like postgresql://user:password@host/db.
info: { table_name: silver.orders }
dataset: shop.orders
source:
  type: database
  path: env:SHOP_URI
  load_mode: incremental
  watermark_field: created_at
  watermark_overlap: 2d
links:
  - { name: stores, type: database, path: "env:SHOP_URI", table: shop.stores }
transformations:
  - trim: { fields: [status] }
  - upper: { fields: [status] }
  - lookup: { field: city, reference: stores, on: store_id, key: id, value: city }
quality:
  row_rules:
    - { name: is_real, sql: status <> 'TEST' }
