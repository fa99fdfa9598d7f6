"""Requests and their execution, which the command line and the Python interface share."""
