# yaml-language-server: $schema=../../lakelogic_spark/schemas/test.schema.json
contract: events.yaml

types:
  source: { tags: array<string> }

tests:
  - name: each tag gets a row, and a time that is none is quarantined
    given:
      - { event_id: 1, at: "2024-03-01T09:00:00Z", tags: [news, sport], seconds: 4.5 }
      - { event_id: 2, at: "2024-03-01T09:05:00Z", tags: [], seconds: 300 }
      - { event_id: 3, at: yesterday, tags: [news], seconds: 61 }
    expect:
      accepted:
        - { event_id: 1, tag: news, length: glance }
        - { event_id: 1, tag: sport, length: glance }
        - { event_id: 2, tag: null, length: study }
      quarantined:
        - row: { event_id: 3, at: yesterday }
          rules: [at_type]
