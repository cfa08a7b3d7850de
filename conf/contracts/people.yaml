# The example of the README.
info: { table_name: silver.people }
source: { path: ../data/customers.csv }
primary_key: [cust_id]
model:
  fields:
    - { name: cust_id, type: bigint, required: true }
    - { name: email, type: string, masking: hash }
    - { name: age, type: int, min: 18 }
    - { name: updated, type: date }
transformations:
  - trim: { fields: [email] }
materialization: { strategy: merge, sequence_by: updated }
