"""`make bench`: the worker's speed on real Kafka and Redis, beside three peers in the same run."""
