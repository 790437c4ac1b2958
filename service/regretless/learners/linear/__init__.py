"""Learners whose model is a vector of weights."""
