"""Questions about agents: totals, causes of failure, comparisons and trends."""
