"""Playing episodes with given policies: to collect, evaluate, render, or act for a user."""
