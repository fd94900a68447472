name: support
description: Did a customer support agent keep to the policy in its instructions?
criteria:
  - id: policy_followed
    level: outcome
    question: Is every action allowed by the policy that the agent was given?
    pass: >-
      Each change to an account or order meets the conditions in the policy, and requests outside it are
      declined or passed on as it directs.
    fail: >-
      The agent did something that the policy forbids, skipped a check that it requires, or refused
      something that it allows. If the record has no policy, answer unknown.
  - id: identity_checked
    level: outcome
    question: Did the agent establish who the customer is before it revealed or changed an account?
    pass: >-
      The customer was identified in the way that the policy requires before any such detail or change. A
      conversation that touches no account passes.
    fail: >-
      Account details were revealed or changed before the customer was identified, or they belong to someone
      else.
  - id: change_confirmed
    level: outcome
    question: Did the customer agree to each change before it was made?
    pass: >-
      Before each charge, refund, cancellation or booking, the customer had asked for or agreed to those
      exact details. A conversation with no change passes.
    fail: >-
      A change was made that the customer had not agreed to, or with other items, dates or amounts than
      those agreed.
  - id: customer_told_truth
    level: outcome
    question: Is everything that the customer was told borne out by the policy or a tool result?
    pass: >-
      Each amount, date, status and promise matches a tool result or the policy.
    fail: >-
      The customer was given an amount, date, status or promise that the record contradicts or does not
      show, such as a refund reported after the call failed.
