# A whole PostgreSQL database, read at one moment. scripts/example-database runs it on a throw-away server.
# Or fill a database with shop_database.sql, then:
#   export SHOP_DB_URL=jdbc:postgresql://localhost:5432/shop SHOP_DB_USER=shop SHOP_DB_PASSWORD=...
#   lakelogic-spark migrate conf/migrations/shop_database.yaml
#   lakelogic-spark sync conf/migrations/shop_database.yaml   # catch up, as often as needed until cut-over
name: shop_database

connection:
  url: ${SHOP_DB_URL}
  user: ${SHOP_DB_USER}
  password: ${SHOP_DB_PASSWORD}

# Keys and types come from the catalog. Views are left out, and the report lists them.
tables:
  include: [public.*]

# Delta has no infinite timestamp. Without a stand-in, a row that holds one is quarantined.
stand_ins: { infinity: "9999-12-31" }

target_schema: shop_database
