"""Ways in for outside agents. Each translates onto the ledger, and holds no rules."""
