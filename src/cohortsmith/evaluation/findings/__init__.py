"""What a clinician would notice: rates, relations, rules and analyses over every column and common code."""
