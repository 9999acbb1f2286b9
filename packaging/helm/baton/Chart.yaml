apiVersion: v2
name: baton
description: The router in front of a disaggregated LLM fleet
version: 0.1.0
appVersion: "0.1.0"
# The first that has policy/v1.
kubeVersion: ">=1.21.0-0"
