"""The formats that the native library, the agent and the aggregator share."""
