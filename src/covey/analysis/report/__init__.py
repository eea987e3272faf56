"""`covey report`: runs compared on one page, with its figures and tables beside it."""
