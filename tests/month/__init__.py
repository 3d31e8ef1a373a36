"""The gate over more than a month of random events, judged by a bank that keeps its own books."""
