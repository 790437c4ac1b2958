"""What can be done to a session. Each function checks everything, then changes it and logs."""
