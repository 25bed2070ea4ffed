%YAML 1.2
---
application:
  title: polyp-monai
  version: 0.4.0
  inputFormats: ["file"]
  outputFormats: ["file"]

resources:
  cpu: 2
  gpu: 0
  memory: 4Gi
