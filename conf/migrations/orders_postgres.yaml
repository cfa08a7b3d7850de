# The same shop, read from PostgreSQL. Fill a database with orders_postgres.sql, then:
#   export SHOP_DB_URL=jdbc:postgresql://localhost:5432/shop SHOP_DB_USER=shop SHOP_DB_PASSWORD=...
#   lakelogic-spark migrate conf/migrations/orders_postgres.yaml
name: orders_postgres
version: "1.0"

connection:
  url: ${SHOP_DB_URL}
  user: ${SHOP_DB_USER}
  password: ${SHOP_DB_PASSWORD}

sources:
  - name: orders
    alias: o
    table: shop.orders
    connection:
      partition_column: order_id
      partitions: 2
  - name: stores
    alias: s
    sql: SELECT id, name, city FROM shop.stores

joins:
  - from: orders
    to: stores
    on: o.store_id = s.id
    type: LEFT

filter: o.status != 'TEST'

fields:
  - name: order_id
    source: o.order_id
  - name: store
    source: [s.name, s.city]
    expression: coalesce(?1, ?2, 'online')
  - name: status
    source: o.status
    expression: normalize_text(?)
  - name: total
    expression: o.amount * 1.2
    target_type: decimal(10,2)
  - name: ordered_on
    source: o.created_at
  - name: is_gift
    source: o.gift

target_table: shop.orders_from_postgres

validation:
  table_size: small
  key_columns: [order_id]
