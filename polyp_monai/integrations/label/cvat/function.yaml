metadata:
  name: polyp-monai-detector
  namespace: cvat
  annotations:
    name: polyp-monai
    type: detector
    spec: |
      [{"id": 1, "name": "polyp", "type": "polygon"}]

spec:
  description: Outlines polyps in colonoscopy frames. Research software, not a medical device.
  runtime: python:3.10
  handler: main:handler
  eventTimeout: 60s
  env:
    - name: POLYP_LABEL_URL
      value: SERVER_URL
  build:
    image: cvat.polyp-monai.detector
    baseImage: python:3.10-slim
  triggers:
    http:
      kind: http
      numWorkers: 1
      workerAvailabilityTimeoutMilliseconds: 10000
      attributes:
        maxRequestBodySize: 33554432
        disablePortPublishing: true
  platform:
    attributes:
      network: cvat_cvat
      mountMode: volume
      restartPolicy:
        name: always
        maximumRetryCount: 3
