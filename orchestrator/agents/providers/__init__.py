"""One way to call each kind of model. Providers never retry and hold no rules."""
