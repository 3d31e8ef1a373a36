"""The rules. Each operation is a plain function over one transaction."""
