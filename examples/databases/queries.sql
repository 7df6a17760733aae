-- name: AddOrder :one
INSERT INTO orders (id, customer) VALUES ($1, $2) RETURNING *;

-- name: AddItem :exec
INSERT INTO items (order_id, product) VALUES ($1, $2);

-- name: ProductsOf :many
SELECT product FROM items WHERE order_id = $1 ORDER BY product;
