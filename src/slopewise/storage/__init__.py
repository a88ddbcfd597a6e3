"""Reading tables, the study database, and snapshots."""
