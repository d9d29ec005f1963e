"""Probes that judge what the canary and the trial pods have measured."""
