"""`auto_classifier` and `auto_regressor`, and the members that they are made of."""
