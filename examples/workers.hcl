# The sample shop as two connectors, for the two workers of workers.yml.
# pgsource.hcl explains the settings that both have.

kafka {
  brokers = [env("KAFKA_BROKERS")]
}

cluster {
  group = "pgsource"
}

connector "shop" {
  postgres {
    url = env("DATABASE_URL")
  }
  tables         = ["public.*"]
  exclude_tables = ["public.page_views"]

  on_error = "isolate"
}

connector "views" {
  postgres {
    url = env("DATABASE_URL")
  }
  tables = ["public.page_views"]
  topics {
    prefix = "shop"
  }

  on_error = "isolate"
}
