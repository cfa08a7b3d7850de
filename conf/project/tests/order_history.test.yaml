# yaml-language-server: $schema=../../../lakelogic_spark/schemas/test.schema.json
contract: ../contracts/gold/order_history.yaml

types:
  source: { order_id: bigint, amount: "decimal(10,2)", updated_at: timestamp }

tests:
  - name: every change of an order reaches the history, unless it has no time
    given:
      - { order_id: 1, status: placed, amount: 20, updated_at: "2024-03-01 09:00:00" }
      - { order_id: 1, status: shipped, amount: 20, updated_at: "2024-03-02 08:00:00" }
      - { order_id: 2, status: placed, amount: 5 }
    expect:
      accepted:
        - { order_id: 1, status: placed }
        - { order_id: 1, status: shipped }
      quarantined:
        - { row: { order_id: 2 }, rules: [updated_at_required_for_scd2] }
