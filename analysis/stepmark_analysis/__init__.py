"""Questions about agents: how two runs compare."""
