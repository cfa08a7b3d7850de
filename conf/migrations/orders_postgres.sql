-- Made-up rows for orders_postgres.yaml.
CREATE SCHEMA shop;

CREATE TABLE shop.stores (id integer PRIMARY KEY, name text, city text NOT NULL);
INSERT INTO shop.stores VALUES
    (1, 'Harbour Street', 'Bristol'),
    (2, 'Old Market', 'Leeds'),
    (3, '', 'York');

CREATE TABLE shop.orders (
    order_id bigint PRIMARY KEY,
    store_id integer REFERENCES shop.stores,
    status varchar(20) NOT NULL,
    amount numeric(9, 2) NOT NULL,
    created_at date NOT NULL,
    gift boolean
);
INSERT INTO shop.orders VALUES
    (1001, 1, 'PAID', 20.00, '2024-03-01', false),
    (1002, 2, 'Shipped ', 7.50, '2024-03-01', true),
    (1003, NULL, 'PAID', 112.25, '2024-03-02', false),
    (1004, 1, 'TEST', 1.00, '2024-03-02', false),
    (1005, 3, 'RETURNED', 45.00, '2024-03-04', true),
    (1006, 2, 'paid', 9.90, '2024-03-05', NULL);
