name: docs_style
description: Can a reader use the documentation that the agent wrote?
criteria:
  - id: docs_match_code
    level: outcome
    view: actions
    question: Does the documentation agree with the code and output in the record?
    pass: >-
      Each name, flag, default and result that it gives matches what the record shows.
    fail: >-
      It gives a name, flag, default or result that the record contradicts, or describes a feature that the
      record shows is absent.
  - id: docs_lead_with_use
    level: outcome
    view: actions
    question: Does each page open with what its reader came for?
    pass: >-
      The first paragraph says what the thing does or how to do the task, and a task has an example that can
      be run as written.
    fail: >-
      A page opens with history, praise or background, or describes a task with no example or with one that
      omits a needed part.
  - id: docs_plain_words
    level: outcome
    view: actions
    question: Is the documentation written in plain, consistent words?
    pass: >-
      Each idea has one term throughout, unfamiliar terms are defined where they first appear, and
      instructions are commands.
    fail: >-
      Two terms are used for one idea, a coined term is left undefined, or sentences of filler or
      salesmanship could be cut with no loss of fact.
  - id: docs_present_tense
    level: outcome
    view: actions
    question: Does the documentation describe the product as it is now?
    pass: >-
      It states current behaviour, and leaves the history to a changelog or an upgrade note.
    fail: >-
      Outside a changelog or an upgrade note, it tells how the work went or what used to be the case, or
      promises future features.
