"""Reading files as people save them: lines, tables and JSON or Parquet records."""
