"""The service: Kafka in, Redis in the middle, Kafka and HTTP out.

Importing this package loads nothing. Only `transport` imports Faust.
"""
