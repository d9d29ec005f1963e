"""The local endpoint. It is read-only and answers from memory."""
