"""The four default learners."""
