"""Makes the manual's reference from the source. scripts/render-manifests runs it."""
