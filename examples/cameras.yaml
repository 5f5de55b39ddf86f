version: 1
server: http://127.0.0.1:8080

file: events.jsonl
webhook: ${WEBHOOK_URL}
mqtt:
  host: 127.0.0.1
  user: framelane
  password: ${MQTT_PASSWORD}

defaults:
  model: yolox
  fps: 5
  alerts:
    trouble:
      events: [offline, online]

cameras:
  door:
    source: rtsp://viewer:${CAMERA_PASSWORD}@door.example/live
    classes: [person]
    zones:
      step: 0.3,0.4, 0.7,0.4, 0.7,1, 0.3,1
    alerts:
      waiting:
        zones: [step]
        stay: 1m
        quiet: 10m

  drive:
    source: rtsp://viewer:${CAMERA_PASSWORD}@drive.example/live
    fps: 10
    lines:
      gate: 0,0.5, 1,0.5
    alerts:
      arriving:
        labels: [car, truck]
        directions: [up]
        to: [webhook, file]
