"""What a caller asks for, with each option declared once. It imports nothing heavy."""
