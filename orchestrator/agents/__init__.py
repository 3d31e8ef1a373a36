"""The worker, the run loop, providers and tools."""
