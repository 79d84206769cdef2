"""CSV, Excel and Parquet tables."""
