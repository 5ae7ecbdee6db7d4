"""The stage before the fill of pages that are neighbours in time or depth."""
