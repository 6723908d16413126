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

  on_error = "isolate" # leave out a row or table that cannot be delivered, and go on

  # Records have a hash in the place of each address. Set MASK_KEY to a long random text.
  mask_key = env("MASK_KEY")
  table "public.customers" {
    mask = { email = "hash" }
  }

  # Each row that is inserted here is one event.
  outbox "public.outbox" {
    topic   = "shop.events.{kind}"
    key     = "customer_id"
    payload = "payload"
  }

  # Slow enough to watch. Leave this block out for full speed.
  backfill {
    chunk_rows          = 5000
    max_rows_per_second = 25000
  }
}
