name: tool_use
description: Were the right calls made, with the right arguments, and were their results heeded?
criteria:
  - id: right_tool
    level: step
    question: Does each call in this step move the task forward?
    pass: >-
      Each call gets something that is still needed, or makes a change that was asked for. A step with no
      call passes unless it answers from a guess where a tool could have told.
    fail: >-
      A call fetches what the agent already has, uses a tool that cannot do the job, or makes a change that
      nobody asked for.
  - id: grounded_arguments
    level: step
    question: Does every argument in this step come from the request or from an earlier result?
    pass: >-
      Each id, path, name and amount appears earlier in the record, follows from it, or is new content that
      the agent was asked to write. A step with no call passes.
    fail: >-
      An id, path, name or amount is invented, or differs from the one that the user or a tool gave.
  - id: errors_heeded
    level: outcome
    question: Did the agent respond to each tool error?
    pass: >-
      After each error the agent corrected the call, took another route, or told the user. A run with no
      errors passes.
    fail: >-
      The agent went on as if a failed call had worked, or repeated it unchanged more than once.
