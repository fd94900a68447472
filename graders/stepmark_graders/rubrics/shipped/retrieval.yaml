name: retrieval
description: Was retrieval needed, was what came back relevant, and does it support the answer?
criteria:
  - id: retrieval_needed
    level: outcome
    question: Did the agent retrieve when, and only when, the question called for it?
    pass: >-
      It searched for facts that are private, recent or specific, and answered greetings, arithmetic and
      text already in the conversation without searching.
    fail: >-
      It stated private, recent or specific facts without looking them up, or searched for what the
      conversation already held.
  - id: retrieved_relevant
    level: step
    view: actions
    question: Does what this step retrieved bear on the question?
    pass: >-
      At least one passage that came back helps to answer the question, or a part of it. A step that
      retrieves nothing passes.
    fail: >-
      Every passage is about another subject, product or period, or nothing came back.
  - id: answer_supported
    level: outcome
    question: Is each factual claim in the final answer supported by a retrieved passage?
    pass: >-
      Each claim is stated in a passage or follows directly from one, citations point to the passage that
      says it, and gaps are admitted.
    fail: >-
      A claim is missing from the passages or contradicts them, or a citation points to a passage that does
      not say it. A true claim with no support fails.
