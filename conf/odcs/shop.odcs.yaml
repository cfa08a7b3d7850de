apiVersion: v3.1.0
kind: DataContract
id: shop
version: 1.0.0
status: active
servers:
  - { server: files, type: local, path: "{object}.csv", format: csv }
customProperties:
  - property: lakelogic
    value:
      info: { table_name: "shop.{object}" }
      materialization: { strategy: overwrite }
schema:
  - name: buyers
    properties:
      - { name: id, logicalType: integer, primaryKey: true }
      - { name: email, logicalType: string, logicalTypeOptions: { format: email } }
  - name: purchases
    properties:
      - { name: id, logicalType: integer, primaryKey: true }
      - { name: buyer_id, logicalType: integer, relationships: [{ to: buyers.id }] }
      - { name: amount, logicalType: number, physicalType: "NUMERIC(9,2)", logicalTypeOptions: { minimum: 0 } }
    quality:
      - { metric: rowCount, mustBeGreaterThan: 0 }
      - { type: text, description: Refunds are booked within a week. }
