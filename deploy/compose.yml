# Feedmill and Redis, with the console at http://127.0.0.1:9464/. The second command prints a link that signs in.
#   docker compose -f deploy/compose.yml up -d
#   docker compose -f deploy/compose.yml exec feedmill feedmill tokens add "$USER" --role admin
#   docker compose -f deploy/compose.yml exec feedmill feedmill feeds add shop-42 https://shop.example/feed.xml
name: feedmill

services:
  feedmill:
    image: feedmill
    build: { context: .., dockerfile: deploy/Dockerfile }
    environment:
      FEEDMILL_SINK_URL: redis://redis:6379
      FEEDMILL_ADMIN_LISTEN: 0.0.0.0:9464
      FEEDMILL_ADMIN_TOKEN: ${FEEDMILL_ADMIN_TOKEN:-}
    ports: ["127.0.0.1:9464:9464"]
    volumes: ["feedmill:/data"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 512m
    ulimits: { nofile: 65536 }
    stop_grace_period: 45s
    restart: unless-stopped
    depends_on: [redis]

  redis:
    image: docker.io/library/redis:7
    command: ["redis-server", "--appendonly", "yes", "--maxmemory-policy", "noeviction"]
    volumes: ["redis:/data"]
    restart: unless-stopped

volumes:
  feedmill:
  redis:
