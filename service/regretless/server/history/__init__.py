"""What is made from the log: rounds, export, fork, audit and evaluate."""
