# yaml-language-server: $schema=../../../lakelogic_spark/schemas/test.schema.json
contract: ../contracts/bronze/raw_orders.yaml

tests:
  - name: values stay as they were written
    given:
      - { order_id: 007, email: null, amount: free }
    expect:
      accepted:
        - { order_id: 007, amount: free }
