"""The zip archives of office programs, and workbooks as tables."""
