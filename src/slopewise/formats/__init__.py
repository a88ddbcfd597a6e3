"""What stored files have in common: safe writing, and names, arms and transfers as plain values."""
