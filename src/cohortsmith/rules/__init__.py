"""What is always true of a study's rows: formulas and conditions, in SQL."""
