"""What a prior and counts say of the arms."""
