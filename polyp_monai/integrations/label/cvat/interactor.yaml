metadata:
  name: polyp-monai-interactor
  namespace: cvat
  annotations:
    name: polyp-monai clicks
    type: interactor
    version: 2
    spec:
    min_pos_points: 0
    min_neg_points: 0
    startswith_box_optional: true
    help_message: Click on a polyp or draw a box around it. Right-click on what is not polyp.

spec:
  description: Outlines the polyp that you point at. Research software, not a medical device.
  runtime: python:3.10
  handler: main:interact
  eventTimeout: 60s
  env:
    - name: POLYP_LABEL_URL
      value: SERVER_URL
  build:
    image: cvat.polyp-monai.interactor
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
