apiVersion: v2
name: castor
description: One organisation's party or dealer in a castor cluster
type: application
version: 0.2.0
appVersion: 0.2.0
# A pod learns its replica from a label that is set from this version on.
kubeVersion: ">=1.28.0-0"
