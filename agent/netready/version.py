"""The version of the package, the image and the chart. scripts/render-manifests copies it to the chart."""

__version__ = "0.3.0"
