# yaml-language-server: $schema=../../lakelogic_spark/schemas/contract.schema.json
version: 1.0.0
info:
  title: Customers
  table_name: silver.customers

source:
  path: ../data/customers.csv

links:
  - name: countries
    path: ../data/countries.csv

model:
  fields:
    - { name: customer_id, type: int, required: true }
    - { name: email, type: string, required: true }
    - { name: status, type: string, accepted_values: [ACTIVE, INACTIVE] }
    - { name: age, type: int, min: 18 }
    - { name: country_code, type: string }
    - { name: country, type: string }
    - { name: updated, type: date }

transformations:
  - rename: { from: cust_id, to: customer_id }
  - trim: { fields: [email, status] }
  - lower: { fields: [email] }
  - upper: { fields: [country_code] }
  - map_values:
      field: status
      mapping: { A: ACTIVE, I: INACTIVE }
  - deduplicate: { on: [customer_id], sort_by: [updated] }
  - lookup:
      field: country
      reference: countries
      on: country_code
      key: code
      value: name
      default_value: Unknown

quality:
  row_rules:
    - name: email_has_at
      sql: email LIKE '%_@_%'
  dataset_rules:
    - unique: email

materialization:
  strategy: overwrite
