"""A Kafka topic as a source: its offsets, and its messages as rows."""
