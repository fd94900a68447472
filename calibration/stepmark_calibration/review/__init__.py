"""The queues that reviewers work through."""
