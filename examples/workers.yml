# Makes the pgsource service of docker-compose.yml two workers. From the
# repository's root:
#
#   docker compose -f docker-compose.yml -f examples/workers.yml up --build --wait
services:
  pgsource:
    deploy:
      replicas: 2
    volumes:
      - ./examples/workers.hcl:/etc/pgsource/pgsource.hcl:ro
