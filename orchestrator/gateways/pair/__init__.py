"""The ways in that a pair of agents may already use: the bridge, the inbox and chat.log."""
