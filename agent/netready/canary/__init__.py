"""The canary: a small pod that proves with real packets that the pod network works."""
