-- name: CopyItems :copyfrom
INSERT INTO items (order_id, product) VALUES ($1, $2);

-- name: AddItems :batchone
INSERT INTO items (order_id, product) VALUES ($1, $2) RETURNING product;
