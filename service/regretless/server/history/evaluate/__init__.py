"""Off-policy evaluation on a bandit's log."""
