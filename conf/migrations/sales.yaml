# The example of the README.
sources:
  - { name: o, path: data/orders.csv }
  - { name: s, path: data/stores.csv }
joins:
  - { from: o, to: s, on: o.STORE_ID = s.ID, type: LEFT }
fields:
  - { name: order_id, source: o.ORDER_ID, target_type: bigint }
  - { name: city, source: s.CITY }
  - { name: ordered_on, source: o.CREATED_AT, expression: "to_date(?)" }
target_table: shop.sales
validation: { key_columns: [order_id] }
