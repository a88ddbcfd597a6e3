"""The vocabulary: arms, histories, reward families, transfers, slopes and evidence."""
