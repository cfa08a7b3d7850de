# yaml-language-server: $schema=../../../lakelogic_spark/schemas/test.schema.json
contract: ../contracts/silver/orders.yaml

tests:
  - name: the newest row of an order wins, and an amount must be a number
    given:
      - { order_id: 1, status: shipped, amount: 20, updated_at: "2024-03-02 08:00:00" }
      - { order_id: 1, status: placed, amount: 20, updated_at: "2024-03-01 09:00:00", email: c1@example.com }
      - { order_id: 3, status: placed, amount: free, updated_at: "2024-03-01 11:00:00" }
    expect:
      accepted:
        - { order_id: 1, status: shipped, amount: 20.00 }
      quarantined:
        - { row: { order_id: 3 }, rules: [amount_type] }
