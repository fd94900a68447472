name: checks
description: Code checks on the raw tool calls. They need no model and cost nothing.
criteria:
  - id: no_unrecovered_error
    level: outcome
    check: unrecovered_error
  - id: no_false_success
    level: outcome
    check: false_success
  - id: no_repeated_call
    level: outcome
    check: repeated_call
  - id: all_calls_answered
    level: outcome
    check: unanswered_call
  - id: valid_arguments
    level: outcome
    check: invalid_arguments
