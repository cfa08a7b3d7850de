# yaml-language-server: $schema=../../lakelogic_spark/schemas/test.schema.json
contract: customers.yaml

links:
  countries:
    - { code: DE, name: Germany }

tests:
  - name: the newest row of a customer is cleaned and gets its country
    given:
      - { cust_id: 1, email: old@example.com, status: I, country_code: de, updated: 2024-03-01 }
      - { cust_id: 1, email: " New@Example.com ", status: A, country_code: de, updated: 2024-03-09 }
      - { cust_id: 2, email: two@example.com, status: I, country_code: xx }
    expect:
      accepted:
        - { customer_id: 1, email: new@example.com, status: ACTIVE, country: Germany }
        - { customer_id: 2, email: two@example.com, status: INACTIVE, country: Unknown }

  - name: a bad row is quarantined with every rule that it fails
    given:
      - { cust_id: 3, email: three.example.com, status: X, age: 17 }
      - { cust_id: 4, email: four@example.com, status: A, age: forty }
    expect:
      quarantined:
        - row: { customer_id: 3, age: 17 }
          rules: [status_accepted_values, age_range, email_has_at]
        - row: { customer_id: 4, age: forty }
          rules: [age_type]
