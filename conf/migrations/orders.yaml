# Two CSV exports of an old shop become one Delta table. It needs no database:
#   lakelogic-spark migrate conf/migrations/orders.yaml
name: orders
version: "1.0"

sources:
  - name: orders
    alias: o
    path: data/orders.csv
  - name: stores
    alias: s
    path: data/stores.csv

joins:
  - from: orders
    to: stores
    on: o.STORE_ID = s.ID
    type: LEFT

filter: o.STATUS != 'TEST'

fields:
  - name: order_id
    source: o.ORDER_ID
    target_type: bigint
  - name: store
    source: [s.NAME, s.CITY]
    expression: coalesce(?1, ?2, 'online')
  - name: status
    source: o.STATUS
    expression: normalize_text(?)
  - name: total
    source: o.AMOUNT
    expression: "? * 1.2"
    target_type: decimal(10,2)
  - name: ordered_on
    source: o.CREATED_AT
    expression: to_date(?)
  - name: is_gift
    source: o.GIFT
    expression: to_boolean(?)

target_table: shop.orders

validation:
  table_size: small
  key_columns: [order_id]
