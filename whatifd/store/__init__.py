"""What is kept in `.whatifd/`: results, run history and reports."""
