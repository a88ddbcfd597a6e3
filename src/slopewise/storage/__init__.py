"""The study database, snapshots and exports."""
