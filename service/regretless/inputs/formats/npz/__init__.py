"""NumPy's npz archives."""
