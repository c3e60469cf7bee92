"""What is made from a log for people to read: figures and spreadsheets."""
