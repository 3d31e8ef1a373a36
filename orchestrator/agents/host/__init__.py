"""The machine that agents work on: processes, the sandbox and the workspace."""
