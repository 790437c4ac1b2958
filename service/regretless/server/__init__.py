"""The service: HTTP, durability and history around the sessions."""
