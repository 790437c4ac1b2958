"""Learners over a finite class of hypotheses."""
