"""Tests on real kubelets. It is a package so that their shared cluster can end with them."""
