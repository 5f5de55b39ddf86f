# A server, watch and an MQTT broker. docs/how-to/containers.md says how to start them.
name: framelane

x-framelane: &framelane
  build: .
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  server:
    <<: *framelane
    ports: ["127.0.0.1:8080:8080"]
    volumes:
      - ./model_store:/models:ro
      - server-data:/data

  watch:
    <<: *framelane
    command: [watch, /config/cameras.yaml]
    environment:
      FRAMELANE_URL: http://server:8080
      # The server writes a new key here each time that it starts.
      FRAMELANE_TOKEN_FILE: /server/key_file.json
      FRAMELANE_PORT: "8090"
      CAMERA_URL: ${CAMERA_URL:-}
    ports: ["127.0.0.1:8090:8090"]
    volumes:
      # The folder, since a mount of the one file would miss an editor's save.
      - ./container:/config:ro
      - server-data:/server:ro
      - watch-data:/data
    depends_on:
      server: {condition: service_healthy}
      broker: {condition: service_started}

  broker:
    image: eclipse-mosquitto:2
    restart: unless-stopped
    volumes:
      - ./container/mosquitto.conf:/mosquitto/config/mosquitto.conf:ro

volumes:
  server-data:
  watch-data:
