"""Tables, migrations and the group-commit writer. Stores bytes; knows no learner."""
