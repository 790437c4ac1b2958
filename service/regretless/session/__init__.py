"""A learner with its rounds, report and saved forms. No I/O and no clock."""
