"""What the tables mean: SQL views, summaries and findings."""
