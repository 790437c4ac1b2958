"""Sessions that fill slots with candidates, and learn from the reward of each slot."""
