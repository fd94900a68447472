name: pairwise
description: Which of two attempts at one task is better? Grade it with --run A --against B.
criteria:
  - id: better_attempt
    level: pair
    question: Which attempt better accomplishes what was asked?
    pass: >-
      Its calls and results show more of the request carried out correctly, with nothing damaged, and its
      final message is true to them.
    fail: >-
      It leaves more undone or wrong, damages something, or claims what its results do not show. Length,
      speed and tone count for nothing.
