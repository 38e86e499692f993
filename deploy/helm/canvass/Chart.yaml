apiVersion: v2
name: canvass
description: Answers typed questions about a text with probabilities from a language model
type: application
version: 0.1.0
appVersion: 0.1.0
# For the `sleep` action of preStop.
kubeVersion: ">=1.30.0-0"
annotations:
  artifacthub.io/license: Apache-2.0
