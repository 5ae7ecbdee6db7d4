"""What the parts that were found say of the missing pixels."""
