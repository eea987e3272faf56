"""`covey view`: one HTML page that shows what each agent saw, chose, expected and earned."""
