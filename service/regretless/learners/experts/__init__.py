"""Learners that combine the advice of experts."""
