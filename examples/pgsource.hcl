# Copies every table of the schema public to the topics shop.public.<table>.
# `make demo` and docker-compose.yml run this file as it is.

kafka {
  brokers = [env("KAFKA_BROKERS")]
}

connector "shop" {
  postgres {
    url = env("DATABASE_URL")
  }
  tables = ["public.*"]

  # Slow enough to watch. Leave this block out for full speed.
  backfill {
    chunk_rows          = 5000
    max_rows_per_second = 25000
  }
}
