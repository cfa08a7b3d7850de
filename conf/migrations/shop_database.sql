-- Made-up rows for shop_database.yaml.
CREATE TABLE products (product_id integer PRIMARY KEY, name text NOT NULL, tags text[]);
INSERT INTO products VALUES
    (1, 'Kettle', '{kitchen,electric}'),
    (2, 'Desk lamp', '{office,electric}'),
    (3, 'Notebook', NULL);

-- The current price of each product is valid until infinity.
CREATE TABLE prices (
    product_id integer REFERENCES products,
    valid_from timestamp,
    valid_until timestamp NOT NULL,
    price numeric(9, 2) NOT NULL,
    PRIMARY KEY (product_id, valid_from)
);
INSERT INTO prices VALUES
    (1, '2024-01-01', '2024-03-01', 24.00),
    (1, '2024-03-01', 'infinity', 26.50),
    (2, '2024-01-01', 'infinity', 18.75),
    (3, '2024-01-01', 'infinity', 3.20);

CREATE TABLE orders (
    order_id bigint PRIMARY KEY,
    product_id integer NOT NULL REFERENCES products,
    quantity integer NOT NULL,
    status varchar(20) NOT NULL,
    ordered_at timestamptz NOT NULL
);
INSERT INTO orders
SELECT 1000 + n, 1 + n % 3, 1 + n % 4, 'PAID', timestamptz '2024-03-01 09:00+00' + n * interval '17 minutes'
FROM generate_series(1, 500) AS n;

-- No key, and one row occurs twice.
CREATE TABLE stock_moves (product_id integer, moved_on date, quantity integer);
INSERT INTO stock_moves VALUES
    (1, '2024-03-01', 400),
    (2, '2024-03-01', 250),
    (2, '2024-03-01', 250),
    (3, '2024-03-02', 600);

CREATE VIEW current_prices AS SELECT product_id, price FROM prices WHERE valid_until = 'infinity';
