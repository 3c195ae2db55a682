"""Word documents in the DOCX format."""
