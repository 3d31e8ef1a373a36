"""The spending gate, payments and model budgets."""
