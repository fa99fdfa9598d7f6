"""Reading files, pipes and data frames into the column store."""
