"""`auto_ranker`: a hashed Bayesian regression, and the slates that are drawn from it."""
