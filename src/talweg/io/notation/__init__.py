"""Numbers, dates and labels as people write them. Nothing here knows of tables."""
