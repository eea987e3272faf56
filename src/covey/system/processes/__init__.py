"""The one way to start a child process and speak to it. Workers and trials both use it."""
