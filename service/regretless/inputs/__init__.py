"""Users' features, labels and files, turned into the arrays that learners read."""
