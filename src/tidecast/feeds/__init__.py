"""Live market data: from an exchange's websocket into the lake, directly or through Kafka and Flink."""
