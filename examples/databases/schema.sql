CREATE TABLE orders (
    id       BIGINT PRIMARY KEY,
    customer VARCHAR(100) NOT NULL
);

CREATE TABLE items (
    order_id BIGINT NOT NULL,
    product  VARCHAR(100) NOT NULL,
    PRIMARY KEY (order_id, product)
);
