"""Everything that an owner can see or do. The chat, the command line and the owner's API only translate to it."""
