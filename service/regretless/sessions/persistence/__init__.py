"""Every stored byte: events, snapshots, their upgrades, and recovery."""
