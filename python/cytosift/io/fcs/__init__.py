"""FCS files, read and written."""
