"""Running metrics, drift alarms and sequential tests, on arrays. Knows no session."""
