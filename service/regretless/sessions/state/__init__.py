"""A session in memory, one class for each kind. No asyncio, store or clock."""
