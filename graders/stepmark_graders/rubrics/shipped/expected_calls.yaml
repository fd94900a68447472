name: expected_calls
description: Did the agent make the calls that the task's reference expects? It needs no model.
criteria:
  - id: expected_calls_made
    level: outcome
    check: expected_calls
