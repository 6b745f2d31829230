"""The cost J: a family's loss over a design, plus a penalty."""
