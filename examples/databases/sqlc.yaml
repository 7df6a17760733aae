version: "2"
sql:
  - engine: postgresql
    schema: schema.sql
    queries: [queries.sql, queries_pgx.sql]
    gen:
      go: { package: pgxdb, out: pgxdb, sql_package: pgx/v5 }
  - engine: postgresql
    schema: schema.sql
    queries: queries.sql
    gen:
      go: { package: sqldb, out: sqldb, sql_package: database/sql }
