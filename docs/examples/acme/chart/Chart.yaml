apiVersion: v2
name: acme
description: The part of a CNI's chart that delivers its netready profile
version: 1.4.2
