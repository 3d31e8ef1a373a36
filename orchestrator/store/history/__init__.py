"""Earlier versions of a workspace's files, on this machine's disk and out of every agent's reach."""
