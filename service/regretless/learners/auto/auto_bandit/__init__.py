"""The default bandit: its beliefs, its test for changes, and the learner that uses them."""
