"""The default bandit: the arms' means, its beliefs about them, and the learner."""
